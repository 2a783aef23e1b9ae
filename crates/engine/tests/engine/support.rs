//! A warehouse of a test's own, and statements' results as text.

use futures::TryStreamExt;
use futures::executor::block_on;
use skep_engine::{Client, Engine, Options, Outcome, Session, Statement};
use skep_storage::Location;
use skep_types::text::Printer;
use skep_types::{Column, Result, bail};
use tempfile::TempDir;

pub struct Fixture {
    pub engine: Engine,
    /// It holds `warehouse`, and `files`, which network clients may use too.
    pub root: Location,
    _folder: TempDir,
}

impl Fixture {
    pub fn new() -> Self {
        Self::with(|_| {})
    }

    pub fn with(adjust: impl FnOnce(&mut Options)) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let root = Location::local(folder.path()).unwrap();
        std::fs::create_dir(root.join("files").path()).unwrap();
        let mut options = options(&root);
        adjust(&mut options);
        Self { engine: Engine::open(options).unwrap(), root, _folder: folder }
    }

    /// What statements have left in Skep's own folder.
    pub fn leftovers(&self) -> Vec<String> {
        let folders = ["work", "leases"].map(|name| self.engine.warehouse().join(".skep").join(name));
        let entries = folders.iter().flat_map(|folder| std::fs::read_dir(folder.path()).unwrap());
        entries.map(|entry| entry.unwrap().path().display().to_string()).collect()
    }

    pub fn session(&self, client: Client) -> Session {
        self.engine.session("tester", client)
    }
}

/// The same on every machine.
pub fn options(root: &Location) -> Options {
    let mut options =
        Options { threads: 3, allowed_paths: vec![root.join("files")], ..Options::new(root.join("warehouse")) };
    options.settings.set("hive.local.time.zone", "US/Pacific").unwrap();
    options
}

pub struct Answer {
    pub columns: Vec<Column>,
    /// Each row's values, with ` | ` between.
    pub rows: Vec<String>,
}

pub fn run(session: &Session, sql: &str) -> Result<Answer> {
    finish(block_on(session.compile(sql))?)
}

/// Runs statements that must succeed, and returns the last one's rows.
pub fn rows(session: &Session, script: &str) -> Vec<String> {
    let answers = script.split(';').map(|sql| run(session, sql).unwrap_or_else(|error| panic!("{sql}: {error}")));
    answers.reduce(|_, last| last).unwrap().rows
}

/// Creates the text table `numbers (n int, word string)`, which holds 0 to `count` - 1 in order.
pub fn create_numbers(fixture: &Fixture, session: &Session, count: usize) {
    rows(session, "create table numbers (n int, word string)");
    let lines: String = (0..count).map(|n| format!("{n}\x01number {n} with some padding after it\n")).collect();
    std::fs::write(fixture.engine.warehouse().join("numbers/all").path(), lines).unwrap();
}

pub fn finish(statement: Statement) -> Result<Answer> {
    let (columns, zone) = (statement.columns().unwrap_or_default().to_vec(), statement.zone().clone());
    let batches = match block_on(statement.run())? {
        Outcome::Rows(rows) => block_on(rows.try_collect())?,
        Outcome::Done(_) => Vec::new(),
    };
    let mut rows = Vec::new();
    for batch in batches {
        assert_eq!(batch.num_columns(), columns.len());
        let mut printers = Vec::new();
        for (array, column) in batch.columns().iter().zip(&columns) {
            if *array.data_type() != column.ty.to_arrow() {
                bail!(
                    Internal,
                    "{} is said to be {}, and its array is of {}",
                    column.name,
                    column.ty,
                    array.data_type()
                );
            }
            printers.push(Printer::new(array, &column.ty, &zone)?);
        }
        for row in 0..batch.num_rows() {
            let cell = |printer: &Printer| {
                let mut text = Vec::new();
                printer.write(row, &mut text);
                String::from_utf8_lossy(&text).into_owned()
            };
            rows.push(printers.iter().map(cell).collect::<Vec<_>>().join(" | "));
        }
    }
    Ok(Answer { columns, rows })
}

/// A session with `count` [numbers](create_numbers), and so much memory.
pub fn numbers(threads: usize, memory: usize, count: usize) -> (Fixture, Session) {
    let fixture = Fixture::with(|options| (options.threads, options.memory_limit) = (threads, Some(memory)));
    let session = fixture.session(Client::Local);
    create_numbers(&fixture, &session, count);
    (fixture, session)
}

/// Whether an operator spills whose line in the plan has `name`.
pub fn spills(session: &Session, name: &str, query: &str) -> bool {
    let plan = rows(session, &format!("explain analyze {query}"));
    let lines = plan.iter().flat_map(|row| row.lines()).filter(|line| line.contains(name));
    lines.filter_map(|line| line.split_once("spill_count=")).any(|(_, count)| !count.starts_with('0'))
}
