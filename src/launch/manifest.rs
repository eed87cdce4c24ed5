//! `kubernetes.yaml`: a Deployment or LeaderWorkerSet for each pool, their Services and a router.

use serde_json::{Value, json};

use super::clients::needs_own_router;
use super::facts::{Place, PoolLaunch};
use super::template::quote;
use super::{ALLOW_SOCKETS, FRONT_PORT, heading_with_clients, unwritable};
use crate::deployment::Role;
use crate::error::Result;
use crate::hardware::Gpu;
use crate::predict::Estimate;

const APP: &str = "app.kubernetes.io/name";
const COMPONENT: &str = "app.kubernetes.io/component";
const WORKER_INDEX: &str = "leaderworkerset.sigs.k8s.io/worker-index";

struct Manifest<'a> {
    estimate: &'a Estimate,
    name: String,
    listening: Listening<'a>,
}

/// How a worker's pod is reached.
#[derive(Clone, Copy)]
pub struct Listening<'a> {
    pub port: u32,
    pub transfer_port: u32,
    /// What its router needs added to the command.
    pub flags: Option<&'a str>,
}

const DIRECT: Listening = Listening {
    port: FRONT_PORT,
    transfer_port: FRONT_PORT + 1,
    flags: None,
};

/// A pool's Deployment or LeaderWorkerSet, for a platform that brings its own router.
pub fn workload(estimate: &Estimate, plan: &PoolLaunch, listening: Listening) -> Result<Value> {
    Manifest::new(estimate, listening).pool(plan)
}

pub fn write(estimate: &Estimate, plans: &[PoolLaunch]) -> Result<String> {
    let documents = serde_saphyr::to_string_multiple(&resources(estimate, plans)?);
    Ok(heading_with_clients(estimate) + &documents.map_err(unwritable)?)
}

pub fn resources(estimate: &Estimate, plans: &[PoolLaunch]) -> Result<Vec<Value>> {
    let manifest = Manifest::new(estimate, DIRECT);
    let mut resources = Vec::new();
    for plan in plans {
        resources.push(manifest.pool(plan)?);
        resources.push(manifest.pool_service(plan));
    }
    if needs_own_router(estimate) {
        resources.push(manifest.deployment("router", 1, manifest.router_pod(plans)));
        resources.push(service(&manifest.name, manifest.labels("router")));
    }
    Ok(resources)
}

/// That of the model, or of the service where a fleet has several.
pub fn name_of(estimate: &Estimate) -> String {
    let model = &estimate.deployment.model.name;
    resource_name(estimate.service.as_ref().unwrap_or(model))
}

/// A DNS label from the end of a model's name, short enough for the suffixes that pods get.
fn resource_name(model: &str) -> String {
    const LONGEST: usize = 30;
    let last = model.trim_end_matches('/').rsplit('/').next();
    let words = last
        .unwrap_or_default()
        .split(|letter: char| !letter.is_ascii_alphanumeric())
        .filter(|word| !word.is_empty());
    let mut name = words.collect::<Vec<_>>().join("-").to_ascii_lowercase();
    if !name.starts_with(|letter: char| letter.is_ascii_alphabetic()) {
        name.insert_str(0, "model-");
    }
    name.truncate(LONGEST);
    name.trim_end_matches('-').to_owned()
}

/// Where a cluster has several types of GPU, a pod names its own by the label that NVIDIA's GPU
/// feature discovery gives a node.
pub fn node_selector(estimate: &Estimate, gpu: &Gpu) -> Option<Value> {
    let product = gpu.aliases.iter().find(|name| name.starts_with("NVIDIA "));
    let words =
        (product.unwrap_or(&gpu.name)).split(|letter: char| !letter.is_ascii_alphanumeric());
    let label = Vec::from_iter(words.filter(|word| !word.is_empty())).join("-");
    let has_others =
        estimate.service.is_some() || estimate.deployment.other_prefill_gpu().is_some();
    has_others.then(|| json!({ "nvidia.com/gpu.product": label }))
}

/// Kubernetes expands `$(NAME)` and `$$` in a container's command before the shell sees it.
pub fn escape_dollars(script: &str) -> String {
    let mut escaped = String::with_capacity(script.len());
    for (at, letter) in script.char_indices() {
        escaped.push(letter);
        if letter == '$' && script[at + 1..].starts_with(['(', '$']) {
            escaped.push('$');
        }
    }
    escaped
}

fn service(name: &str, selector: Value) -> Value {
    json!({
        "apiVersion": "v1",
        "kind": "Service",
        "metadata": { "name": name },
        "spec": {
            "selector": selector,
            "ports": [{ "name": "http", "port": FRONT_PORT, "targetPort": FRONT_PORT }],
        },
    })
}

/// The variable that lets a pod fetch a gated checkpoint.
pub fn hub_token() -> Value {
    let token = json!({ "name": "hf-token", "key": "token", "optional": true });
    json!({ "name": "HF_TOKEN", "valueFrom": { "secretKeyRef": token } })
}

impl<'a> Manifest<'a> {
    fn new(estimate: &'a Estimate, listening: Listening<'a>) -> Self {
        Self {
            estimate,
            name: name_of(estimate),
            listening,
        }
    }

    fn readiness(&self) -> Value {
        json!({
            "httpGet": { "path": "/health", "port": self.listening.port },
            "periodSeconds": 15,
            "timeoutSeconds": 10,
        })
    }

    fn labels(&self, component: &str) -> Value {
        json!({ APP: self.name, COMPONENT: component })
    }

    fn container(&self, name: &str, script: &str) -> Value {
        // The flags are the described release's, even where another version was asked for.
        let engine = &self.estimate.deployment.engine;
        let image = format!("{}{}", engine.launch.image, engine.version);
        let port = self.listening.port;
        json!({
            "name": name,
            "image": image,
            "command": ["bash", "-c"],
            "args": [escape_dollars(&format!("set -eu\n{ALLOW_SOCKETS}\nPORT={port}\n{script}"))],
            "ports": [{ "name": "http", "containerPort": port }],
        })
    }

    fn deployment(&self, component: &str, replicas: u32, pod: Value) -> Value {
        json!({
            "apiVersion": "apps/v1",
            "kind": "Deployment",
            "metadata": { "name": format!("{}-{component}", self.name) },
            "spec": {
                "replicas": replicas,
                // A rolling update may find no free GPUs for a surplus pod.
                "strategy": { "rollingUpdate": { "maxSurge": 0, "maxUnavailable": 1 } },
                "selector": { "matchLabels": self.labels(component) },
                "template": pod,
            },
        })
    }

    fn pool(&self, plan: &PoolLaunch) -> Result<Value> {
        let follower = self.worker_pod(plan)?;
        let mut leader = follower.clone();
        leader["spec"]["containers"][0]["readinessProbe"] = self.readiness();
        if plan.worker.nodes() == 1 {
            return Ok(self.deployment(plan.name(), plan.worker.workers, leader));
        }
        Ok(json!({
            "apiVersion": "leaderworkerset.x-k8s.io/v1",
            "kind": "LeaderWorkerSet",
            // It makes a Service of its own name, so the pool's Service needs another.
            "metadata": { "name": format!("{}-{}", self.name, plan.name()) },
            "spec": {
                "replicas": plan.worker.workers,
                "leaderWorkerTemplate": {
                    "size": plan.worker.nodes(),
                    "restartPolicy": "RecreateGroupOnPodRestart",
                    "leaderTemplate": leader,
                    "workerTemplate": follower,
                },
            },
        }))
    }

    /// Headless where there is a router, so that it can list the workers.
    fn pool_service(&self, plan: &PoolLaunch) -> Value {
        let mut selector = self.labels(plan.name());
        if plan.worker.nodes() > 1 {
            selector[WORKER_INDEX] = "0".into();
        }
        if !needs_own_router(self.estimate) {
            return service(&self.name, selector);
        }
        let mut headless = service(&format!("{}-{}-ready", self.name, plan.name()), selector);
        headless["spec"]["clusterIP"] = "None".into();
        headless
    }

    fn worker_pod(&self, plan: &PoolLaunch) -> Result<Value> {
        let recipe = &self.estimate.deployment.engine.launch;
        let multi_node = plan.worker.nodes() > 1;
        let over_ssh = multi_node && recipe.starts_peers_over_ssh;
        let mut script = String::new();
        if plan.worker.role != Role::Aggregated {
            script += &format!("TRANSFER_PORT={}\n", self.listening.transfer_port);
        }
        if multi_node {
            script += "LEADER=$LWS_LEADER_ADDRESS\nNODE_RANK=$LWS_WORKER_INDEX\n";
        }
        if over_ssh {
            script += "PEERS=(\"$LEADER\")\n\
                for ((i = 1; i < LWS_GROUP_SIZE; i++)); do PEERS+=(\"${LEADER/./-$i.}\"); done\n";
        }
        if let Some(options) = plan.options_file()? {
            script += &format!(
                "cd \"${{TMPDIR:-/tmp}}\"\nprintf %s {} > {}.yaml\n",
                quote(&options),
                plan.name()
            );
        }
        script += &plan
            .facts(Place::Pod)
            .statements(&recipe.worker, self.listening.flags, "");

        let mut mounts = vec![json!({ "name": "shm", "mountPath": "/dev/shm" })];
        let mut volumes = vec![json!({ "name": "shm", "emptyDir": { "medium": "Memory" } })];
        if over_ssh {
            const OWNER_READS: u32 = 0o400;
            let secret = json!({ "secretName": "mpi-ssh", "defaultMode": OWNER_READS });
            volumes.push(json!({ "name": "ssh", "secret": secret }));
            // File by file, since sshd refuses the open permissions of a Secret's folder.
            mounts.extend(["id_ed25519", "authorized_keys", "config"].map(|file| {
                json!({ "name": "ssh", "mountPath": format!("/root/.ssh/{file}"), "subPath": file })
            }));
        }
        let mut container = self.container(plan.name(), &script);
        container["env"] = json!([
            hub_token(),
            { "name": "ADDRESS", "valueFrom": { "fieldRef": { "fieldPath": "status.podIP" } } },
        ]);
        container["resources"] = json!({ "limits": { "nvidia.com/gpu": plan.node_gpus() } });
        let offload = (plan.worker.offload().gib() * f64::from(plan.node_gpus())).ceil();
        if offload > 0.0 {
            container["resources"]["requests"] = json!({ "memory": format!("{offload}Gi") });
        }
        container["volumeMounts"] = mounts.into();
        let mut pod = self.pod(plan.name(), container, &volumes);
        if let Some(selector) = node_selector(self.estimate, &plan.worker.gpu) {
            pod["spec"]["nodeSelector"] = selector;
        }
        Ok(pod)
    }

    /// Routers take a fixed list of workers, so this one restarts when the ready workers change.
    fn router_pod(&self, plans: &[PoolLaunch]) -> Value {
        let name = &self.name;
        let listing = format!(
            "ready() {{ getent ahostsv4 \"{name}-$1-ready\" \
             | awk '{{ print $1 \":{FRONT_PORT}\" }}' | sort -u; }}\n"
        );
        let recipe = &self.estimate.deployment.engine.launch;
        let pools = Vec::from_iter(
            plans
                .iter()
                .rev()
                .map(|plan| (plan.list_name(), plan.name())),
        );
        let for_each = |part: &dyn Fn(&str, &str) -> String, joint: &str| {
            Vec::from_iter(pools.iter().map(|(list, pool)| part(list, pool))).join(joint)
        };
        let script = format!(
            "{listing}until {} \\\n  && [[ {} ]]; do sleep 5; done\nprintf '%s\\n' {} > /tmp/workers\n{}",
            for_each(
                &|list, pool| format!("mapfile -t {list} < <(ready {pool})"),
                " && "
            ),
            for_each(&|list, _| format!("-v {list}"), " && "),
            for_each(&|list, _| format!("\"${{{list}[@]}}\""), " "),
            plans[0]
                .facts(Place::Pod)
                .statements(&recipe.router, None, "")
        );
        let unchanged = format!(
            "{listing}[[ ! -e /tmp/workers ]] || {{ {} }} | cmp -s /tmp/workers\n",
            for_each(&|_, pool| format!("ready {pool};"), " ")
        );
        let mut container = self.container("router", &script);
        container["readinessProbe"] = self.readiness();
        container["livenessProbe"] = json!({
            "exec": { "command": ["bash", "-c", unchanged] },
            "periodSeconds": 15,
            "timeoutSeconds": 10,
        });
        self.pod("router", container, &[])
    }

    fn pod(&self, component: &str, container: Value, volumes: &[Value]) -> Value {
        json!({
            "metadata": { "labels": self.labels(component) },
            "spec": {
                // Their variables, such as VLLM_PORT, would be read as engine settings.
                "enableServiceLinks": false,
                "containers": [container],
                "volumes": volumes,
            },
        })
    }
}
