//! `dynamo.yaml`: a DynamoGraphDeployment with a front end, and a component for each pool.

use std::sync::Arc;

use serde_json::{Map, Value, json};

use crate::deployment::Deployment;
use crate::engine::{Dynamo, Engine, Line};
use crate::error::Result;
use crate::files::SavedFile;
use crate::launch::facts::{Place, PoolLaunch};
use crate::launch::manifest::{escape_dollars, hub_token, name_of, node_selector};
use crate::launch::unwritable;
use crate::predict::Estimate;
use crate::serving::{Endpoint, Router};

/// Grove allows 45 characters for the name with that of a component, which it repeats.
const LONGEST_NAME: usize = 24;
/// Where a profile's command finds the engine's YAML file.
const OPTIONS_FOLDER: &str = "/etc/engine";
const SHARED_MEMORY_GIB: f64 = 32.0;

struct Graph<'a> {
    estimate: &'a Estimate,
    recipe: &'a Dynamo,
    /// The described release whose flags the engine in Dynamo's image takes.
    release: Option<&'static Engine>,
    name: String,
}

/// None for embeddings and images, which Dynamo serves with other kinds of worker.
pub fn file(estimate: &Estimate, plans: &[PoolLaunch]) -> Result<Option<SavedFile>> {
    let (deployment, traffic) = (&estimate.deployment, &estimate.traffic);
    let is_plain = traffic.endpoint == Endpoint::Completions && traffic.images.is_none();
    let Some(recipe) = (deployment.engine.launch.dynamo.as_ref()).filter(|_| is_plain) else {
        return Ok(None);
    };
    let mut releases = Engine::releases(&deployment.engine.name)?.iter();
    let mut name = name_of(estimate);
    name.truncate(LONGEST_NAME);
    let graph = Graph {
        estimate,
        recipe,
        release: releases.find(|release| Some(&release.version) == recipe.flags_of.as_ref()),
        name: name.trim_end_matches('-').to_owned(),
    };
    let resources = graph.resources(deployment.router, plans)?;
    super::yaml("dynamo.yaml", estimate, &graph.notes(), &resources).map(Some)
}

fn routing(router: Router) -> &'static str {
    match router {
        Router::RoundRobin => "--router-mode round-robin",
        Router::LeastLoaded => "--router-mode least-loaded",
        Router::Sticky => "--router-mode least-loaded --router-session-affinity-ttl-secs 3600",
        // As predicted, it goes by what it has routed, and does not hear of evictions.
        Router::CacheAware => "--router-mode kv --no-router-kv-events",
    }
}

fn words(lines: &[String]) -> impl Iterator<Item = String> {
    (lines.iter()).flat_map(|line| shlex::split(line).unwrap_or_default())
}

impl Graph<'_> {
    fn notes(&self) -> Vec<String> {
        let estimate = self.estimate;
        let (deployment, version) = (&estimate.deployment, &self.recipe.engine_version);
        let title = &deployment.engine.title;
        let mut notes = vec![
            format!("Dynamo's image holds {title} {version} instead, whose speed may differ."),
            "Add --dyn-reasoning-parser and --dyn-tool-call-parser to have answers parsed.".into(),
        ];
        if let Some(release) = self.release {
            let on_release = Deployment {
                engine: Arc::new(release.clone()),
                ..deployment.clone()
            };
            if let Err(broken) = on_release.check_legal(&estimate.traffic) {
                notes.push(format!(
                    "It may not start: {title} {} refuses it, as {}.",
                    release.version, broken.detail
                ));
            }
        }
        if deployment.router == Router::Sticky {
            notes.push("Clients name each conversation in the header X-Dynamo-Session-ID.".into());
        }
        notes
    }

    fn resources(&self, router: Router, plans: &[PoolLaunch]) -> Result<Vec<Value>> {
        let (mut components, mut options) = (vec![self.front_end(router)], Map::new());
        for plan in plans {
            let lines = &plan.worker.deployment.engine.launch.options;
            let lines = [&lines[..], &self.recipe.options].concat();
            let tree = plan.facts(Place::Pod).tree(&lines);
            if !tree.is_null() {
                let text = serde_saphyr::to_string(&tree).map_err(unwritable)?;
                options.insert(format!("{}.yaml", plan.name()), text.into());
            }
            components.push(self.pool(plan, !tree.is_null()));
        }
        let graph = json!({
            "apiVersion": "nvidia.com/v1beta1",
            "kind": "DynamoGraphDeployment",
            "metadata": { "name": self.name },
            "spec": { "backendFramework": self.recipe.backend, "components": components },
        });
        let options = (!options.is_empty()).then(|| {
            json!({
                "apiVersion": "v1",
                "kind": "ConfigMap",
                "metadata": { "name": self.options_name() },
                "data": options,
            })
        });
        Ok([graph].into_iter().chain(options).collect())
    }

    fn options_name(&self) -> String {
        format!("{}-options", self.name)
    }

    /// The operator adds its ports, probes and variables to the container of this name.
    fn container(&self, module: &str, arguments: Vec<String>, env: Vec<Value>) -> Value {
        json!({
            "name": "main",
            "image": self.recipe.image,
            "command": ["python3", "-m", format!("dynamo.{module}")],
            "args": Vec::from_iter(arguments.iter().map(|word| escape_dollars(word))),
            "env": Vec::from_iter([hub_token()].into_iter().chain(env)),
        })
    }

    fn front_end(&self, router: Router) -> Value {
        let arguments = routing(router).split(' ').map(String::from).collect();
        let container = self.container("frontend", arguments, Vec::new());
        json!({
            "name": "Frontend",
            "type": "frontend",
            "replicas": 1,
            "podTemplate": { "spec": { "containers": [container] } },
        })
    }

    /// Dynamo's own lines, and then those of the engine's that it keeps.
    fn lines(&self, plan: &PoolLaunch, own: &[Line], plain: Option<&[Line]>) -> Vec<String> {
        let facts = plan.facts(Place::Terminal);
        let mut kept = facts.lines(plain.unwrap_or_default());
        kept.retain(|line| !(self.recipe.without.iter()).any(|start| line.starts_with(start)));
        [facts.lines(own), kept].concat()
    }

    fn pool(&self, plan: &PoolLaunch, has_options: bool) -> Value {
        let own = &self.recipe.worker;
        let plain = self.release.map(|release| &release.launch.worker);
        let command = self.lines(plan, &own.command, plain.map(|plain| &plain.command[..]));
        let mut exports = self.lines(plan, &own.before, plain.map(|plain| &plain.before[..]));
        exports.retain(|line| line.starts_with("export "));
        let env = words(&exports).filter_map(|word| {
            let (name, value) = word.split_once('=')?;
            Some(json!({ "name": name, "value": value }))
        });
        let arguments = words(&command).collect();
        let mut container = self.container(&self.recipe.backend, arguments, env.collect());
        let gpus = plan.node_gpus();
        container["resources"] = json!({ "limits": { "nvidia.com/gpu": gpus.to_string() } });
        let mut pod = json!({ "containers": [container] });
        if let Some(selector) = node_selector(self.estimate, &plan.worker.gpu) {
            pod["nodeSelector"] = selector;
        }
        if has_options {
            let mount = json!({ "name": "options", "mountPath": OPTIONS_FOLDER });
            pod["containers"][0]["volumeMounts"] = json!([mount]);
            let volume = json!({ "name": "options", "configMap": { "name": self.options_name() } });
            pod["volumes"] = json!([volume]);
        }
        // An engine may keep its offloaded cache there.
        let shared = SHARED_MEMORY_GIB + plan.worker.offload().gib() * f64::from(gpus);
        let mut component = json!({
            "name": plan.name(),
            "type": plan.name(),
            "replicas": plan.worker.workers,
            "sharedMemorySize": format!("{}Gi", shared.ceil()),
        });
        if plan.worker.nodes() > 1 {
            component["multinode"] = json!({ "nodeCount": plan.worker.nodes() });
        }
        component["podTemplate"] = json!({ "spec": pod });
        component
    }
}
