//! Finds the workers' commands in pasted text, within whatever starts them.

use std::path::{Path, PathBuf};

use super::Command;
use super::arguments::{Arguments, CONFIG, ENVIRONMENT, is_same, typed, unknown_flags};
use super::secrets::Secrets;
use super::shell::{self, Assignment, MARK, Script, Statement, assignment};
use crate::engine::{Engine, Flags};
use crate::error::{Error, Result};
use crate::files::Inputs;
use crate::limits;

/// How many shells may be within one another, as in `docker run ... bash -c '...'`.
const DEEPEST: usize = 3;
const STANDARD_INPUT: &str = "/dev/stdin";
/// Programs whose arguments name an engine without starting it.
const ONLY_MENTION: &[&str] = &["pkill", "pgrep", "grep", "which", "pip", "pip3", "command"];

/// A command or script, and where it came from.
pub struct Text {
    pub place: String,
    pub text: String,
    /// Where the files that it names are looked for first.
    pub folder: Option<PathBuf>,
}

/// What pasted texts start.
#[derive(Clone, Debug, Default)]
pub struct Pasted {
    pub commands: Vec<Command>,
    /// The release that an image's tag or the flags point to, if none was given.
    pub version: Option<String>,
    /// The policy of a router that they start too.
    pub router: Option<&'static str>,
    pub notes: Vec<String>,
}

/// A worker's command as it was typed.
struct Found<'a> {
    releases: &'static [Engine],
    program: &'static str,
    /// What comes before the program, with the variables that are exported to it.
    wrapper: Vec<String>,
    words: Vec<String>,
    input: Option<String>,
    copies: u32,
    place: String,
    text: &'a Text,
}

#[derive(Default)]
struct Finder<'a> {
    found: Vec<Found<'a>>,
    files: Vec<(String, String)>,
    secrets: Secrets,
    /// The policy of each router, if it is one that is modelled.
    policies: Vec<Option<&'static str>>,
}

impl Pasted {
    /// `configs` stand in turn for the YAML files that the commands name.
    pub fn read(
        texts: &[Text],
        configs: &[PathBuf],
        version: Option<&str>,
        inputs: &Inputs,
    ) -> Result<Self> {
        let mut finder = Finder::default();
        for text in texts {
            let script = shell::parse(&text.text).map_err(|error| error.at(&text.place))?;
            finder.search(script, &[], text, 0)?;
        }
        let Some(first) = finder.found.first() else {
            let all = Engine::all_releases()?
                .filter_map(|releases| releases.last()?.flags.programs.first());
            let programs = Vec::from_iter(all.map(String::as_str)).join("`, `");
            let place = texts.first().map_or("", |text| &text.place);
            return Err(Error::input(format!(
                "{place}: starts no engine; it needs one of `{programs}`"
            )));
        };
        if let Some(other) =
            (finder.found.iter()).find(|other| other.releases[0].name != first.releases[0].name)
        {
            return Err(Error::input(
                "starts another engine than the first command; review one deployment at a time",
            )
            .at(&other.place));
        }
        let mut pasted = Self::default();
        match finder.policies.last() {
            Some(None) => pasted.notes.push(
                "The router's policy is not modelled, so round robin is assumed; `router` gives another.".into(),
            ),
            policy => pasted.router = policy.copied().flatten(),
        }
        let engine = pasted.release(&finder.found, version);
        let mut configs = configs.iter();
        for found in &finder.found {
            let at = |error: Error| error.at(&found.place);
            let (mut arguments, may_hide_flags) =
                Arguments::parse(&found.words, &engine.flags).map_err(at)?;
            for (name, value) in found.environment() {
                arguments.set(&[&format!("{ENVIRONMENT}{name}")], value.into());
            }
            finder.secrets.note_all(&arguments);
            if let Some(named) = arguments.get(&[CONFIG]).map(typed) {
                let (place, yaml) = finder
                    .config(found, &named, configs.next(), inputs)
                    .map_err(at)?;
                arguments
                    .add_config(&yaml, engine)
                    .map_err(|error| error.at(place))?;
                finder.secrets.note_all(&arguments);
            }
            if may_hide_flags {
                let note = "A variable without a value stands among the flags; any flags that it holds are not read.";
                pasted.notes.push(note.into());
            }
            pasted.commands.push(Command {
                engine,
                program: found.program,
                arguments,
                copies: found.copies,
            });
        }
        if let Some(unused) = configs.next() {
            return Err(Error::in_file(
                unused,
                "is given as `config`, but no command is left that names a YAML file",
            ));
        }
        for command in &mut pasted.commands {
            finder.secrets.hide(&mut command.arguments, &engine.flags);
        }
        pasted.notes.dedup();
        Ok(pasted)
    }

    /// The one nearest to a version that is given or tagged, or else the newest that has the flags.
    fn release(&mut self, all: &[Found], given: Option<&str>) -> &'static Engine {
        let releases = all[0].releases;
        let newest = &releases[releases.len() - 1];
        if given.is_none() {
            self.version = all.iter().find_map(Found::tagged_version);
        }
        if let Some(version) = given.or(self.version.as_deref()) {
            let nearest = releases
                .iter()
                .rev()
                .min_by_key(|each| each.distance_to(version));
            return nearest.unwrap_or(newest);
        }
        let unknown = |release: &&Engine| -> usize {
            (all.iter()
                .map(|found| unknown_flags(&found.words, &release.flags)))
            .sum()
        };
        let fitting = releases.iter().rev().min_by_key(unknown).unwrap_or(newest);
        if fitting.version != newest.version {
            self.version = Some(fitting.version.clone());
            self.notes.push(format!(
                "{} {} lacks some of the flags, so they are read as those of {}; `engine_version` picks the release.",
                newest.title, newest.version, fitting.version
            ));
        }
        fitting
    }
}

/// Where the words of a program end among a command's. Any Python will do, in any folder.
fn end_of(program: &str, words: &[String]) -> Option<usize> {
    let wanted = Vec::from_iter(program.trim_start_matches("python ").split(' '));
    let is_it = |window: &[String]| {
        let names = window
            .iter()
            .map(|word| word.rsplit('/').next().unwrap_or_default());
        names.eq(wanted.iter().copied())
    };
    Some(words.windows(wanted.len()).rposition(is_it)? + wanted.len())
}

/// An image's name without its registry and tag.
fn is_image(word: &str, image: &str) -> bool {
    let after = word.split_once(image).map(|(_, after)| after);
    after.is_some_and(|after| after.is_empty() || after.starts_with([':', '@']))
}

impl<'a> Finder<'a> {
    fn search(
        &mut self,
        script: Script,
        outer: &[String],
        text: &'a Text,
        depth: usize,
    ) -> Result<()> {
        self.files.extend(script.files);
        for each in &script.assignments {
            self.secrets.note(&each.name, &each.value);
        }
        let first = self.found.len();
        for statement in &script.statements {
            let words = &statement.words;
            if ONLY_MENTION.contains(&words[0].as_str()) {
                continue;
            }
            let wrapper = |end: usize| {
                let exported = script.assignments[..statement.assignments].iter();
                let exported = exported.filter(|each| each.is_exported);
                let exported = exported.map(|each| format!("{}={}", each.name, each.value));
                Vec::from_iter(
                    outer
                        .iter()
                        .cloned()
                        .chain(exported)
                        .chain(words[..end].iter().cloned()),
                )
            };
            let is_script = |pair: &[String]| {
                ["-c", "-lc", "-ec", "-xc"].contains(&&*pair[0]) && pair[1].contains(' ')
            };
            if let Some(place) = words
                .windows(2)
                .position(is_script)
                .filter(|_| depth < DEEPEST)
            {
                let inner = shell::parse(&keep_variables(&words[place + 1]));
                let inner = inner.map_err(|error| error.at(&text.place))?;
                self.search(inner, &wrapper(place), text, depth + 1)?;
            } else if let Some(flags) = router(words)? {
                self.policies.extend(
                    (!flags.policies.is_empty()).then(|| policy(words, &script.assignments, flags)),
                );
            } else if let Some((releases, program, end)) = worker(words)? {
                self.found.push(Found {
                    releases,
                    program,
                    wrapper: wrapper(end),
                    words: words[end..].to_vec(),
                    input: statement.input.clone(),
                    copies: 1,
                    place: match script.statements.len() > 1 {
                        true => format!("{}: line {}", text.place, statement.line),
                        false => text.place.clone(),
                    },
                    text,
                });
            }
            if self.found.len() > limits::COMMANDS
                || self.found.last().is_some_and(|last| {
                    last.words.len() + last.wrapper.len() > limits::COMMAND_WORDS
                })
            {
                let (commands, words) = (limits::COMMANDS, limits::COMMAND_WORDS);
                return Err(Error::input(format!(
                    "is above the limit of {commands} workers' commands, of {words} words each"
                ))
                .at(&text.place));
            }
        }
        count_pools(&script.statements, &mut self.found[first..]);
        Ok(())
    }

    /// The YAML that a command names, and what to call it in an error.
    fn config(
        &self,
        found: &Found,
        named: &str,
        given: Option<&PathBuf>,
        inputs: &Inputs,
    ) -> Result<(String, String)> {
        let read = |path: &Path| {
            Ok((
                path.display().to_string(),
                inputs.text(path, limits::COMMAND_BYTES)?,
            ))
        };
        let file_name = |path: &str| Path::new(path).file_name().map(ToOwned::to_owned);
        let written =
            (self.files.iter().rev()).find(|(path, _)| file_name(path) == file_name(named));
        let inline = found.input.as_ref().filter(|_| named == STANDARD_INPUT);
        if let Some(path) = given {
            return read(path);
        } else if let Some(yaml) = inline.or(written.map(|(_, yaml)| yaml)) {
            return Ok((format!("{}: its YAML", found.place), yaml.clone()));
        }
        let is_shown = !self.secrets.are_in(named) && !named.contains(MARK);
        let beside = found.text.folder.iter();
        let beside = beside.flat_map(|folder| {
            [
                folder.join(named),
                folder.join(file_name(named).unwrap_or_default()),
            ]
        });
        let mut paths = beside.chain([named.into()]);
        match paths.find(|path| is_shown && !path.starts_with("/dev") && inputs.is_file(path)) {
            Some(path) => read(&path),
            None => Err(Error::input(format!(
                "the YAML file that it names{} is not here; give a copy as `config`",
                if is_shown {
                    format!(", {},", crate::files::excerpt(named))
                } else {
                    String::new()
                }
            ))),
        }
    }
}

/// An inner shell is handed the variables that the outer one had no value for.
fn keep_variables(script: &str) -> String {
    let pieces = script.split(MARK).enumerate();
    String::from_iter(pieces.map(|(place, piece)| match place % 2 {
        0 => piece.to_owned(),
        _ => format!("${{{piece}}}"),
    }))
}

/// Those of the engine whose router a statement starts.
fn router(words: &[String]) -> Result<Option<&'static Flags>> {
    let mut all = Engine::all_releases()?.map(|releases| &releases[releases.len() - 1].flags);
    let starts = |router: &String| end_of(router, words).is_some();
    Ok(all.find(|flags| flags.routers.iter().any(starts)))
}

/// Prefixes are found where prompts are prefilled, so that pool's policy counts.
fn policy(
    words: &[String],
    assignments: &[Assignment],
    flags: &'static Flags,
) -> Option<&'static str> {
    let words = Vec::from_iter(words.iter().flat_map(|word| word.splitn(2, '=')));
    let value = |flag| Some(words.windows(2).rfind(|pair| pair[0] == flag)?[1]);
    let typed = value("--prefill-policy").or(value("--policy"));
    // A `serve.sh` of ours hands nginx its directive in a variable.
    let directive = assignments.iter().rfind(|each| each.name == "POLICY");
    let typed = typed.or(directive.and_then(|each| each.value.split([' ', ';']).next()));
    match flags.policies.get(typed.unwrap_or_default())?.as_str() {
        // No match is longer than the prompt, so only the load counts.
        "cache_aware" if value("--cache-threshold").is_some_and(|share| is_same(share, "1")) => {
            Some("least_loaded")
        }
        policy => Some(policy),
    }
}

/// The engine that a statement starts, its program, and where its arguments begin.
fn worker(words: &[String]) -> Result<Option<(&'static [Engine], &'static str, usize)>> {
    let engines =
        Engine::all_releases()?.map(|releases| (releases, &releases[releases.len() - 1].flags));
    let by_program = engines.clone().find_map(|(releases, flags)| {
        let ends = flags
            .programs
            .iter()
            .filter_map(|program| Some((end_of(program, words)?, program)));
        let (end, program) = ends.max()?;
        Some((releases, program.as_str(), end))
    });
    let by_image = || {
        engines.clone().find_map(|(releases, flags)| {
            let place = words
                .iter()
                .position(|word| flags.images.iter().any(|image| is_image(word, image)))?;
            let has_subcommand = words.get(place + 1)? == "serve";
            Some((
                releases,
                flags.programs[0].as_str(),
                place + 1 + usize::from(has_subcommand),
            ))
        })
    };
    Ok(by_program.or_else(by_image))
}

/// A `serve.sh` of ours defines each pool's command once, and then says how many workers run it.
fn count_pools(statements: &[Statement], found: &mut [Found]) {
    let started = |name: &str| {
        statements
            .iter()
            .find_map(|statement| match &statement.words[..] {
                [start, pool, workers, ..] if start == "start_pool" && pool == name => {
                    workers.parse().ok()
                }
                _ => None,
            })
    };
    let functions = statements
        .iter()
        .filter(|statement| statement.words.len() == 1);
    let pools = functions.filter_map(|function| started(&function.words[0]));
    for (found, workers) in found.iter_mut().zip(pools) {
        found.copies = workers;
    }
}

impl Found<'_> {
    /// The variables that are set for it, by the shell or by a container's options.
    fn environment(&self) -> impl Iterator<Item = (&str, &str)> {
        let words = self.wrapper.iter().map(|word| {
            let option = ["--env=", "-e=", "-e"]
                .iter()
                .find_map(|option| word.strip_prefix(option));
            option.unwrap_or(word)
        });
        // Other options of a wrapper have values of this form too, such as `type=bind`.
        (words.filter_map(assignment))
            .filter(|(name, _)| !name.contains(|letter: char| letter.is_ascii_lowercase()))
    }

    fn tagged_version(&self) -> Option<String> {
        let image = &self.releases[0].launch.image;
        let tag = self
            .wrapper
            .iter()
            .find_map(|word| Some(word.split_once(image)?.1))?;
        let version = tag.split(['-', '@']).next()?;
        let is_plain = version.len() < 20
            && version
                .chars()
                .all(|letter| letter.is_ascii_alphanumeric() || letter == '.');
        (is_plain && self.releases[0].distance_to(version).is_some()).then(|| version.to_owned())
    }
}
