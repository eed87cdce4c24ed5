//! `llm-d.yaml`, the workers as llm-d's guides lay them out, and the values of its router's chart.

use serde_json::{Value, json};

use crate::deployment::Role;
use crate::engine::LlmD;
use crate::error::Result;
use crate::files::SavedFile;
use crate::launch::facts::PoolLaunch;
use crate::launch::manifest::{self, Listening, name_of};
use crate::launch::{FRONT_PORT, unwritable};
use crate::predict::Estimate;
use crate::serving::{Endpoint, Router};

/// Of llm-d-router, whose chart, endpoint picker and sidecar must agree.
const VERSION: &str = "v0.11.0";
const CHART: &str = "oci://ghcr.io/llm-d/charts/llm-d-router-standalone";
const SIDECAR: &str = "ghcr.io/llm-d/llm-d-router-disagg-sidecar";
const VALUES_FILE: &str = "llm-d-router.yaml";
/// The sidecar's defaults: where it finds the decode worker, and a prefill worker's handshake.
const BEHIND_SIDECAR: u32 = 8200;
const TRANSFER_PORT: u32 = 8998;
/// Where the chart's proxy listens.
const PROXY_PORT: u32 = 8081;
const MODEL: &str = "llm-d.ai/model";
const SERVING: &str = "llm-d.ai/inference-serving";

/// None if llm-d cannot pass this engine's caches on, or parse the endpoint's requests.
pub fn files(estimate: &Estimate, plans: &[PoolLaunch]) -> Result<Vec<SavedFile>> {
    let (deployment, is_split) = (&estimate.deployment, plans.len() > 1);
    let can_serve = |recipe: &&LlmD| {
        estimate.traffic.endpoint != Endpoint::Rerank && (recipe.connector.is_some() || !is_split)
    };
    let Some(recipe) = deployment.engine.launch.llm_d.as_ref().filter(can_serve) else {
        return Ok(Vec::new());
    };
    let name = name_of(estimate);
    let pools = plans.iter().map(|plan| pool(estimate, plan, recipe, &name));
    let pools = pools.collect::<Result<Vec<_>>>()?;
    let mut notes = vec![
        "For llm-d. Start the workers and their router with:".to_owned(),
        "  kubectl apply -f llm-d.yaml".to_owned(),
        format!("  helm install {name} {CHART} --version {VERSION} -f {VALUES_FILE}"),
    ];
    let prefills = deployment.prefill_worker().unwrap_or(deployment.worker());
    if deployment.router.has_affinity() && prefills.layout.dp > 1 {
        let note = "This router picks a worker and not its rank, so fewer prefixes may be found.";
        notes.push(note.into());
    }
    let values = json!({ "router": {
        "extraServicePorts": [
            { "name": "http", "port": FRONT_PORT, "protocol": "TCP", "targetPort": PROXY_PORT },
        ],
        "epp": {
            "replicas": 1,
            "image": { "tag": VERSION },
            "pluginsConfigFile": "plugins.yaml",
            "pluginsCustomConfig": { "plugins.yaml": plugins(deployment.router, is_split)? },
        },
        "modelServers": {
            "type": recipe.server,
            "targetPorts": [{ "number": FRONT_PORT }],
            "matchLabels": { MODEL: name, SERVING: "true" },
        },
    }});
    Ok(vec![
        super::yaml("llm-d.yaml", estimate, &notes, &pools)?,
        super::yaml(VALUES_FILE, estimate, &notes, &[values])?,
    ])
}

/// The plain manifest's workload, with what llm-d needs on the pods that take requests.
fn pool(estimate: &Estimate, plan: &PoolLaunch, recipe: &LlmD, name: &str) -> Result<Value> {
    let role = plan.worker.role;
    let connector = recipe.connector.as_ref().filter(|_| role == Role::Decode);
    let listening = Listening {
        port: connector.map_or(FRONT_PORT, |_| BEHIND_SIDECAR),
        transfer_port: TRANSFER_PORT,
        flags: recipe.flags.as_deref(),
    };
    let mut workload = manifest::workload(estimate, plan, listening)?;
    let pod = match plan.worker.nodes() {
        1 => &mut workload["spec"]["template"],
        _ => &mut workload["spec"]["leaderWorkerTemplate"]["leaderTemplate"],
    };
    let labels = &mut pod["metadata"]["labels"];
    labels[MODEL] = name.into();
    labels[SERVING] = "true".into();
    labels["llm-d.ai/engine-type"] = recipe.server.as_str().into();
    labels["llm-d.ai/role"] = match role {
        Role::Prefill => "prefill".into(),
        Role::Decode | Role::Aggregated => "decode".into(),
    };
    if let Some(env) = pod["spec"]["containers"][0]["env"].as_array_mut() {
        let variables = recipe.variables.iter();
        env.extend(variables.map(|(name, value)| json!({ "name": name, "value": value })));
    }
    if let Some(connector) = connector {
        pod["spec"]["initContainers"] = json!([{
            "name": "routing-proxy",
            "image": format!("{SIDECAR}:{VERSION}"),
            "args": [
                format!("--port={FRONT_PORT}"),
                format!("--kv-connector={connector}"),
                "--secure-proxy=false",
            ],
            "ports": [{ "name": "sidecar", "containerPort": FRONT_PORT }],
            "restartPolicy": "Always",
        }]);
    }
    Ok(workload)
}

/// The endpoint picker's settings. It has no round robin, so it sends those requests by load.
fn plugins(router: Router, is_split: bool) -> Result<String> {
    /// Enough that load only breaks a tie, and enough that a prefix yields to a large imbalance.
    const SESSION_WEIGHT: u32 = 100;
    const PREFIX_WEIGHT: u32 = 2;
    const BY_LOAD: &str = "active-request-scorer";
    const PICKER: &str = "max-score-picker";
    let affinity = match router {
        Router::RoundRobin | Router::LeastLoaded => None,
        Router::CacheAware => Some((json!({ "type": "prefix-cache-scorer" }), PREFIX_WEIGHT)),
        Router::Sticky => Some((
            json!({ "type": "session-affinity-scorer", "parameters": { "strategy": "session_id" } }),
            SESSION_WEIGHT,
        )),
    };
    let profile = |name: &str, prefills: bool| {
        let filter = is_split.then(|| json!({ "pluginRef": format!("{name}-filter") }));
        let affinity = affinity.iter().filter(|_| prefills);
        let affinity = affinity
            .map(|(plugin, weight)| json!({ "pluginRef": plugin["type"], "weight": weight }));
        let rest = [BY_LOAD, PICKER].map(|plugin| json!({ "pluginRef": plugin }));
        let plugins = Vec::from_iter(filter.into_iter().chain(affinity).chain(rest));
        json!({ "name": name, "plugins": plugins })
    };
    let mut plugins = vec![json!({ "type": BY_LOAD }), json!({ "type": PICKER })];
    plugins.extend(affinity.iter().map(|(plugin, _)| plugin.clone()));
    let profiles = if is_split {
        const DECIDER: &str = "always-disagg-pd-decider";
        let plain = ["prefill-filter", "decode-filter", DECIDER];
        plugins.extend(plain.map(|plugin| json!({ "type": plugin })));
        plugins.push(json!({
            "type": "disagg-profile-handler",
            "parameters": { "deciders": { "prefill": DECIDER } },
        }));
        vec![profile("prefill", true), profile("decode", false)]
    } else {
        vec![profile("default", true)]
    };
    let config = json!({
        "apiVersion": "llm-d.ai/v1alpha1",
        "kind": "EndpointPickerConfig",
        "plugins": plugins,
        "schedulingProfiles": profiles,
    });
    serde_saphyr::to_string(&config).map_err(unwritable)
}
