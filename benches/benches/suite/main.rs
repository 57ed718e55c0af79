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
mod inverse_problem;
mod kernels;
mod kmeans;
mod run_control;
mod timer;
mod vecmath;

fn main() {
    let mut timer = timer::Timer::from_arguments();
    conditional::benches(timer.group("conditional"));
    covariance::benches(timer.group("covariance"));
    fitting::benches(timer.group("fitting"));
    gllim_io::benches(timer.group("gllim-io"));
    forward_models::benches(timer.group("forward-models"));
    inverse_problem::benches(timer.group("inverse-problem"));
    gmm::benches(timer.group("gmm"));
    dpp::benches(timer.group("dpp"));
    inducing_offline::benches(timer.group("inducing-offline"));
    inducing_online::benches(timer.group("inducing-online"));
    kernels::benches(timer.group("kernels"));
    kmeans::benches(timer.group("kmeans"));
    run_control::benches(timer.group("run-control"));
    vecmath::benches(timer.group("vecmath"));
}
