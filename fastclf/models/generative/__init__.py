"""Models of p(x | class): discriminant analysis and naive Bayes, fitted from statistics that merge."""
