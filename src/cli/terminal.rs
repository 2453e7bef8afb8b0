//! Writing for people. Colours are dropped where the stream is no terminal.

use std::{
    fmt::Display,
    io::{self, Write},
};

use anstyle::{AnsiColor, Style};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

pub const BOLD: Style = Style::new().bold();
pub const DIM: Style = Style::new().dimmed();
pub const GREEN: Style = AnsiColor::Green.on_default();
pub const YELLOW: Style = AnsiColor::Yellow.on_default();
pub const RED: Style = AnsiColor::Red.on_default();

/// `text` on one line, with no character that a terminal would act on. Tags and messages are written by others.
pub fn plain(text: impl Display) -> String {
    let mut line = String::new();
    for c in text.to_string().chars() {
        let reorders = matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
        if c.is_control() || reorders { line.extend(c.escape_default()) } else { line.push(c) }
    }
    line
}

pub fn paint(style: Style, text: impl Display) -> String {
    format!("{style}{}{style:#}", plain(text))
}

pub fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// Prints text that may hold colours.
pub fn print(text: &str) -> anyhow::Result<()> {
    let mut coloured = anstream::AutoStream::new(Vec::new(), anstream::AutoStream::choice(&io::stdout()));
    coloured.write_all(text.as_bytes())?;
    print_data(&coloured.into_inner())
}

/// A reader that has had enough, as `head` has, is no error.
pub fn print_data(data: &[u8]) -> anyhow::Result<()> {
    match io::stdout().write_all(data).and_then(|()| io::stdout().flush()) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(()),
    }
}

pub fn warn(message: impl Display) {
    anstream::eprintln!("{} {}", paint(YELLOW.bold(), "warning:"), plain(message));
}

pub fn error(message: impl Display) {
    anstream::eprintln!("{} {}", paint(RED.bold(), "error:"), plain(message));
}

/// Fails if there are errors, with each on a line of its own.
pub fn fail_on(errors: &[impl Display]) -> anyhow::Result<()> {
    let Some((last, others)) = errors.split_last() else { return Ok(()) };
    others.iter().for_each(error);
    anyhow::bail!("{last}")
}

/// Counts clusters on standard error, if that is a terminal.
pub fn progress(doing: &'static str) -> ProgressBar {
    let style = ProgressStyle::with_template("{spinner} {msg}: {pos}").expect("the template is valid");
    let bar = ProgressBar::no_length().with_style(style).with_message(doing).with_finish(ProgressFinish::AndClear);
    if !bar.is_hidden() {
        bar.enable_steady_tick(std::time::Duration::from_millis(100));
    }
    bar
}

/// Columns as kubectl prints them.
pub fn table(head: &[&str], rows: impl IntoIterator<Item = Vec<String>>) -> String {
    let mut table = comfy_table::Table::new();
    table.load_preset(comfy_table::presets::NOTHING).set_header(head);
    table.add_rows(rows.into_iter().map(|row| row.into_iter().map(plain)));
    table.column_iter_mut().for_each(|column| _ = column.set_padding((0, 3)));
    table.trim_fmt() + "\n"
}
