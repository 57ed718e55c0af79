//! One module of benchmarks for each crate.

mod conditional;
mod covariance;
mod data;
mod dpp;
mod fitting;
mod forward_models;
mod gllim_io;
mod gmm;
mod inducing_offline;
mod inducing_online;
mod kernels;
mod kmeans;
mod run_control;
mod vecmath;

fn main() {
    let criterion = &mut criterion::Criterion::default().configure_from_args();
    conditional::benches(criterion);
    covariance::benches(criterion);
    fitting::benches(criterion);
    gllim_io::benches(criterion);
    forward_models::benches(criterion);
    gmm::benches(criterion);
    dpp::benches(criterion);
    inducing_offline::benches(criterion);
    inducing_online::benches(criterion);
    kernels::benches(criterion);
    kmeans::benches(criterion);
    run_control::benches(criterion);
    vecmath::benches(criterion);
    criterion.final_summary();
}
