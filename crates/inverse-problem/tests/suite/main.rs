//! Priors and likelihoods against their plain formulas.

mod likelihoods;
mod priors;
