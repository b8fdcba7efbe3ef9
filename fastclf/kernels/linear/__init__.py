"""The passes of a linear model over its rows: scores, the loss with its gradient, and the Hessian."""
