//! Shell text as the words of its commands. Nothing is run, and no real variable is read.

use std::collections::BTreeMap;

use crate::error::{Error, Result};
use crate::limits;

/// Stands on both sides of the name of a variable whose value is not known, or is not to be shown.
pub const MARK: char = '\u{e000}';
/// The name of such a variable, where the text gives none.
const UNNAMED: &str = "VALUE";

pub fn variable(name: &str) -> String {
    format!("{MARK}{name}{MARK}")
}

#[derive(Clone, Debug, Default)]
pub struct Statement {
    pub line: usize,
    pub words: Vec<String>,
    /// A here-document or here-string.
    pub input: Option<String>,
    /// How many of the script's assignments come before it.
    pub assignments: usize,
    output: Option<String>,
    follows_or: bool,
}

#[derive(Clone, Debug)]
pub struct Assignment {
    pub name: String,
    pub value: String,
    pub is_exported: bool,
}

#[derive(Debug, Default)]
pub struct Script {
    pub statements: Vec<Statement>,
    /// Those that are statements of their own.
    pub assignments: Vec<Assignment>,
    /// What it writes with `cat`, `echo` or `printf`, by path.
    pub files: BTreeMap<String, String>,
}

/// `NAME=value`, cut in two.
pub fn assignment(word: &str) -> Option<(&str, &str)> {
    word.split_once('=').filter(|(name, _)| is_name(name))
}

pub fn is_name(text: &str) -> bool {
    text.starts_with(|first: char| !first.is_ascii_digit()) && text.chars().all(is_in_name)
}

fn is_in_name(letter: char) -> bool {
    letter.is_ascii_alphanumeric() || letter == '_'
}

/// What the next word is for, if it is not one of the command's.
#[derive(Clone, Copy, PartialEq)]
enum Redirect {
    Output,
    Input,
    HereString,
    HereDocument,
}

#[derive(Default)]
struct Lexer<'a> {
    rest: &'a str,
    line: usize,
    /// Bytes that variables have added, which a few lines can multiply.
    expanded: usize,
    variables: BTreeMap<String, Vec<String>>,
    word: Option<String>,
    redirect: Option<Redirect>,
    /// The word that ends a here-document, which starts on the next line.
    terminator: Option<String>,
    /// The name of an array that is being assigned, and where its words start.
    array: Option<(String, usize)>,
    statement: Statement,
    script: Script,
}

/// Errors quote nothing, as any word may be a secret.
pub fn parse(text: &str) -> Result<Script> {
    let text = as_typed(text);
    let mut lexer = Lexer {
        rest: &text,
        line: 1,
        ..Lexer::default()
    };
    while let Some(letter) = lexer.next() {
        let line = lexer.line;
        (lexer.step(letter)).map_err(|error| error.at(format!("line {line}")))?;
    }
    lexer.end_statement();
    Ok(lexer.script)
}

/// Undoes what editors, chats and web pages do to a command.
fn as_typed(text: &str) -> String {
    let text = text.replace("\r\n", "\n").replace('\r', "\n");
    let lines = text
        .lines()
        .map(|line| match line.trim_start().starts_with("```") {
            true => "",
            false => line,
        });
    let text = Vec::from_iter(lines).join("\n");
    let text = text.replace(['\0', '\u{feff}', '\u{200b}', MARK], "");
    let text = text.replace('\u{a0}', " ").replace(['“', '”'], "\"");
    let text = text.replace(['‘', '’'], "'");
    text.replace(" —", " --").replace(" –", " --")
}

impl<'a> Lexer<'a> {
    fn next(&mut self) -> Option<char> {
        let letter = self.rest.chars().next()?;
        self.take(letter.len_utf8());
        Some(letter)
    }

    fn take(&mut self, bytes: usize) -> &'a str {
        let taken;
        (taken, self.rest) = self.rest.split_at(bytes);
        self.line += taken.matches('\n').count();
        taken
    }

    fn take_while(&mut self, test: impl Fn(char) -> bool) -> &'a str {
        self.take(
            self.rest
                .find(|letter| !test(letter))
                .unwrap_or(self.rest.len()),
        )
    }

    fn skip(&mut self, start: &str) -> bool {
        self.rest.starts_with(start) && !self.take(start.len()).is_empty()
    }

    /// The text up to `close`, which is passed over.
    fn until(&mut self, close: char) -> Result<&'a str> {
        let inside = self.take_while(|letter| letter != close);
        self.next().map(|_| inside).ok_or_else(|| unclosed(close))
    }

    /// The same, where `open` nests.
    fn until_balanced(&mut self, open: char, close: char) -> Result<&'a str> {
        let mut depth = 1;
        let end = self.rest.find(|letter| {
            depth += i32::from(letter == open) - i32::from(letter == close);
            depth == 0
        });
        let inside = self.take(end.ok_or_else(|| unclosed(close))?);
        self.next();
        Ok(inside)
    }

    fn push(&mut self, text: &str) {
        if self.word.is_none() && self.statement.words.is_empty() {
            self.statement.line = self.line;
        }
        self.word.get_or_insert_default().push_str(text);
    }

    fn step(&mut self, letter: char) -> Result<()> {
        match letter {
            '\n' if self.array.is_some() => self.end_word(),
            '\n' => {
                self.end_word();
                self.here_document()?;
                self.end_statement();
            }
            _ if letter.is_whitespace() => self.end_word(),
            '#' if self.word.is_none() => drop(self.take_while(|letter| letter != '\n')),
            '\\' => self.escape(),
            '\'' => {
                let inside = self.until('\'')?;
                self.push(inside);
            }
            '"' => self.double_quoted()?,
            '`' => self.backquoted()?,
            '$' => self.expand(false)?,
            '<' | '>' => self.start_redirect(letter),
            '(' if self.word.as_ref().is_some_and(|word| word.ends_with('=')) => {
                let name = self.word.take().unwrap_or_default();
                self.array = Some((name, self.statement.words.len()));
            }
            ')' if self.array.is_some() => self.end_array(),
            ';' | '&' | '|' | '(' | ')' => {
                self.end_statement();
                self.statement.follows_or = letter == '|' && self.skip("|");
            }
            _ => self.push(letter.encode_utf8(&mut [0; 4])),
        }
        Ok(())
    }

    /// People leave spaces or a comment after a backslash, or join the lines and keep it.
    fn escape(&mut self) {
        let after = self.rest.trim_start_matches([' ', '\t']);
        let has_gap = after.len() < self.rest.len();
        if after.starts_with('\n') || (has_gap && after.starts_with('#')) {
            self.take_while(|letter| letter != '\n');
            self.next();
        } else if !(has_gap && self.word.is_none())
            && let Some(letter) = self.next()
        {
            self.push(letter.encode_utf8(&mut [0; 4]));
        }
    }

    fn double_quoted(&mut self) -> Result<()> {
        if self.rest.starts_with('"') {
            self.push("");
        }
        loop {
            match self.next().ok_or_else(|| unclosed('"'))? {
                '"' => return Ok(()),
                '$' => self.expand(true)?,
                '`' => self.backquoted()?,
                '\\' if self.skip("\n") => {}
                '\\' if self.rest.starts_with(['"', '$', '`', '\\']) => {
                    let escaped = self.take(1);
                    self.push(escaped);
                }
                letter => self.push(letter.encode_utf8(&mut [0; 4])),
            }
        }
    }

    /// A command's output, or a comment within a continued line.
    fn backquoted(&mut self) -> Result<()> {
        if !self.until('`')?.trim_start().starts_with('#') {
            self.push(&variable(UNNAMED));
        }
        Ok(())
    }

    /// What follows a `$`. Only the text's own assignments and defaults have values.
    fn expand(&mut self, is_quoted: bool) -> Result<()> {
        let values = if self.skip("(") {
            self.until_balanced('(', ')')?;
            vec![variable(UNNAMED)]
        } else if self.skip("{") {
            let inside = self.until_balanced('{', '}')?;
            self.braced(inside)
        } else if self.skip("@") || self.skip("*") {
            vec![variable(UNNAMED)]
        } else {
            match self.take_while(is_in_name) {
                "" if !is_quoted && self.rest.starts_with('\'') => Vec::new(),
                "" => vec!["$".into()],
                name => self.braced(name),
            }
        };
        self.expanded += values.iter().map(|value| value.len() + 1).sum::<usize>();
        if self.expanded as u64 > limits::COMMAND_BYTES {
            return Err(Error::input(
                "its variables make the text longer than the limit of 1 MiB",
            ));
        }
        let is_assigned = self.word.as_deref().and_then(assignment).is_some();
        let words = values
            .iter()
            .flat_map(|value| match is_quoted || is_assigned {
                true => vec![value.as_str()],
                false => value.split_whitespace().collect(),
            });
        for (place, word) in words.enumerate() {
            if place > 0 {
                self.end_word();
            }
            self.push(word);
        }
        Ok(())
    }

    fn braced(&self, inside: &str) -> Vec<String> {
        let (name, rest) = inside.split_at(
            inside
                .find(|letter| !is_in_name(letter))
                .unwrap_or(inside.len()),
        );
        let default = rest.trim_start_matches(':').strip_prefix(['-', '=']);
        let is_plain = default.is_some() || ["", "[@]", "[*]"].contains(&rest);
        match (self.variables.get(name), default) {
            (Some(values), _) if is_plain || rest.starts_with(":?") => values.clone(),
            (_, Some(default)) if !default.contains(['$', '`']) => {
                vec![default.trim_matches(['"', '\'']).to_owned()]
            }
            _ => vec![variable(if is_name(name) { name } else { UNNAMED })],
        }
    }

    fn start_redirect(&mut self, letter: char) {
        let name = self
            .rest
            .split(|letter| !is_in_name(letter) && letter != '-')
            .next();
        let name = name.unwrap_or_default();
        // A placeholder such as `<YOUR_KEY>`.
        if letter == '<' && !name.is_empty() && self.rest[name.len()..].starts_with('>') {
            self.take(name.len() + 1);
            return self.push(&variable(UNNAMED));
        }
        let is_descriptor = |word: &mut String| ["1", "2"].contains(&word.as_str());
        let stream = self.word.take_if(is_descriptor);
        self.end_word();
        self.redirect = Some(match letter {
            '<' if self.skip("<<") => Redirect::HereString,
            '<' if self.skip("<-") || self.skip("<") => Redirect::HereDocument,
            '>' if stream.is_none() && !self.skip("&") => Redirect::Output,
            _ => Redirect::Input,
        });
        self.take_while(|letter| ['>', '&'].contains(&letter));
    }

    fn here_document(&mut self) -> Result<()> {
        let Some(terminator) = self.terminator.take() else {
            return Ok(());
        };
        let lines = self.rest.split_inclusive('\n');
        let length = lines
            .take_while(|line| line.trim() != terminator)
            .map(str::len);
        let body = self.take(length.sum());
        self.take_while(|letter| letter != '\n');
        let (after, line) = (std::mem::replace(&mut self.rest, body), self.line);
        while let Some(letter) = self.next() {
            match letter {
                '$' => self.expand(true)?,
                _ => self.push(letter.encode_utf8(&mut [0; 4])),
            }
        }
        (self.rest, self.line) = (after, line);
        self.statement.input = self.word.take();
        Ok(())
    }

    fn end_word(&mut self) {
        let Some(word) = self.word.take() else { return };
        match self.redirect.take() {
            None => self.statement.words.push(word),
            Some(Redirect::Output) => self.statement.output = Some(word),
            Some(Redirect::HereString) => self.statement.input = Some(word),
            Some(Redirect::HereDocument) => self.terminator = Some(word),
            Some(Redirect::Input) => {}
        }
    }

    fn end_array(&mut self) {
        self.end_word();
        let Some((name, start)) = self.array.take() else {
            return;
        };
        let words = self.statement.words.split_off(start);
        // Whether what follows `||` happens depends on a command, which is not run.
        if !self.statement.follows_or {
            let array = self
                .variables
                .entry(name.trim_end_matches(['+', '=']).into());
            let array = array.or_default();
            array.truncate(if name.ends_with("+=") { array.len() } else { 0 });
            array.extend(words);
        }
    }

    fn end_statement(&mut self) {
        self.end_word();
        (self.redirect, self.array) = (None, None);
        let mut statement = std::mem::take(&mut self.statement);
        statement.assignments = self.script.assignments.len();
        let Some((first, others)) = statement.words.split_first() else {
            return;
        };
        let declares = ["export", "local", "readonly", "declare"].contains(&first.as_str());
        let assigned = if declares { others } else { &statement.words };
        if declares || assigned.iter().all(|word| assignment(word).is_some()) {
            for (name, value) in assigned.iter().filter_map(|word| assignment(word)) {
                self.variables.insert(name.into(), vec![value.into()]);
                self.script.assignments.push(Assignment {
                    name: name.into(),
                    value: value.into(),
                    is_exported: first == "export",
                });
            }
        } else if ["cat", "tee", "echo", "printf"].contains(&first.as_str()) {
            let path = statement.output.or(others.last().cloned());
            let text = statement.input.or(others.last().cloned());
            self.script.files.extend(path.zip(text));
        } else if let Some(last) =
            (self.script.statements.last_mut()).filter(|_| first.starts_with('-'))
        {
            // The line before lost its backslash, or a comment came between.
            last.words.append(&mut statement.words);
            last.input = statement.input.or(last.input.take());
        } else {
            self.script.statements.push(statement);
        }
    }
}

fn unclosed(close: char) -> Error {
    Error::input(format!("a closing {close} is missing"))
}
