//! The inverse density p(x | y) and the forward density p(y | x).
