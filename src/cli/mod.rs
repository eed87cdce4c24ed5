//! Argument parsing, and all I/O but the loaders'.

mod calibrate;
mod fit;
mod gpus;
mod models;
mod tables;
mod validate;

use std::process::ExitCode;

use clap::Parser;

use crate::report::Format;

#[derive(Parser)]
#[command(version, about)]
struct CommandLine {
    #[command(subcommand)]
    command: Command,
    /// table, json or csv
    #[arg(long, global = true, default_value = "table")]
    format: Format,
}

#[derive(clap::Subcommand)]
enum Command {
    Validate(validate::Arguments),
    Calibrate(calibrate::Arguments),
    Fit(fit::Arguments),
    Models(models::Arguments),
    Gpus(gpus::Arguments),
    Tables(tables::Arguments),
}

/// What every command needs to know about its output.
pub struct Context {
    pub format: Format,
    pub colour: bool,
}

impl Context {
    pub fn warn(&self, message: impl std::fmt::Display) {
        eprintln!("warning: {message}");
    }
}

pub fn run_command_line() -> ExitCode {
    let line = CommandLine::parse();
    let context = Context {
        format: line.format,
        colour: false,
    };
    let output = match line.command {
        Command::Validate(arguments) => validate::run(arguments, &context),
        Command::Calibrate(arguments) => calibrate::run(arguments, &context),
        Command::Fit(arguments) => fit::run(arguments, &context),
        Command::Models(arguments) => models::run(arguments, &context),
        Command::Gpus(arguments) => gpus::run(arguments, &context),
        Command::Tables(arguments) => tables::run(arguments, &context),
    };
    match output {
        Ok(text) => {
            print!("{text}");
            ExitCode::SUCCESS
        }
        Err(error) => {
            eprintln!("error: {error}");
            ExitCode::from(2)
        }
    }
}
