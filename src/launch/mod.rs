//! Commands and files that start exactly what was predicted.

mod bench;
mod clients;
mod endpoint;
mod facts;
mod manifest;
mod platforms;
mod replay;
mod script;
mod template;
#[cfg(all(test, unix))]
mod tests;

pub use self::clients::client_duties;
use self::facts::{Place, PoolLaunch};
pub use self::template::quote;
use crate::error::{Error, Result};
use crate::files::SavedFile;
use crate::predict::Estimate;
use crate::text::clean;

/// Where clients reach the deployment.
const FRONT_PORT: u32 = 8000;
/// A router holds two or three sockets for each request, and shells often allow only 1,024.
const ALLOW_SOCKETS: &str = "ulimit -Sn 1048576 2> /dev/null || ulimit -Sn hard";

/// The plain command of one worker: the one that decodes, on its first node.
pub fn command(estimate: &Estimate) -> String {
    let plan = PoolLaunch::decoding(estimate);
    let recipe = &estimate.deployment.engine.launch;
    plan.facts(Place::Terminal)
        .lines(&recipe.worker.command)
        .join(" ")
}

/// The plain command of each kind of process, under its name.
/// Dealing to a single pool in turn needs no particular router, so none is listed for that.
pub fn role_commands(estimate: &Estimate) -> Vec<(&'static str, String)> {
    let recipe = &estimate.deployment.engine.launch;
    let worker = |plan: &PoolLaunch| {
        plan.facts(Place::Terminal)
            .lines(&recipe.worker.command)
            .join(" ")
    };
    let plans = PoolLaunch::all(estimate);
    let mut commands = match &plans[..] {
        [decode, prefill] => vec![
            ("Prefill worker", worker(prefill)),
            ("Decode worker", worker(decode)),
        ],
        _ => vec![("Worker", command(estimate))],
    };
    if clients::needs_own_router(estimate) {
        let router = (plans[0].facts(Place::Script)).statements(&recipe.router, None, "");
        commands.push((
            "Router (serve.sh sets its port and the workers' addresses)",
            router,
        ));
    }
    commands
}

/// The plain command of each pool after the variables that it exports, the one that decodes first.
pub fn pool_commands(estimate: &Estimate) -> Vec<String> {
    let worker = &estimate.deployment.engine.launch.worker;
    let command = |plan: &PoolLaunch| plan.facts(Place::Terminal).statements(worker, None, "");
    PoolLaunch::all(estimate).iter().map(command).collect()
}

/// The contents of one row's launch folder.
pub fn files(estimate: &Estimate) -> Result<Vec<SavedFile>> {
    let plans = PoolLaunch::all(estimate);
    let mut files = vec![
        saved("serve.sh", script::serve(estimate, &plans)),
        saved("kubernetes.yaml", manifest::write(estimate, &plans)?),
    ];
    for plan in &plans {
        if let Some(options) = plan.options_file()? {
            files.push(saved(&format!("{}.yaml", plan.name()), options));
        }
    }
    files.extend(platforms::files(estimate, &plans)?);
    files.extend(bench::files(estimate)?);
    Ok(files)
}

fn saved(name: &str, text: String) -> SavedFile {
    SavedFile {
        path: name.into(),
        text,
        executable: name.ends_with(".sh"),
    }
}

/// The comment that opens a script or manifest.
fn heading(estimate: &Estimate) -> String {
    let deployment = &estimate.deployment;
    let engine = &deployment.engine;
    let gpus = (deployment.gpus_by_type().into_iter())
        .map(|(gpu, count)| format!("{count} x {}", clean(&gpu.name)));
    let caveats = String::from_iter(
        estimate
            .caveats
            .iter()
            .map(|each| format!("# Note: {}\n", clean(each))),
    );
    format!(
        "# {} ({} weights) on {}, as planned by inferplan.\n\
         # Written for {} {} from its documented flags. It has not been run on a GPU.\n{caveats}",
        clean(&deployment.model.name),
        deployment.weights,
        Vec::from_iter(gpus).join(" and "),
        engine.title,
        engine.version,
    )
}

/// The same for a file that starts the engine's own router.
fn heading_with_clients(estimate: &Estimate) -> String {
    let duties = client_duties(estimate).into_iter();
    heading(estimate) + &String::from_iter(duties.map(|duty| format!("# Clients: {duty}\n")))
}

fn unwritable(cause: impl std::fmt::Display) -> Error {
    Error::Failed(format!("a launch file cannot be written: {cause}"))
}
