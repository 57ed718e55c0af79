//! Every sampler's law against enumeration, and inputs that break similar samplers.

mod enumeration;
mod hard_inputs;
mod laws;
