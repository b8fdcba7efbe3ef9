"""The scikit-learn face of the models: parameters in, fitted state out."""
