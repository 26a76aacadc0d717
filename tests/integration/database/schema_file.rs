//! `src/store/schema/schema.sql` is what the migrations make, with their comments.

use std::collections::HashMap;
use std::{env, fs};

use crate::support::*;

const DIRECTORY: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/src/store/schema");
const UPDATE: &str = "UPDATE_SCHEMA";
const WIDTH: usize = 120;

const HEADER: &str = "\
-- Today's schema: what the migrations make, by topic. Do not edit it: it is @generated from a migrated database by
--
--     UPDATE_SCHEMA=1 cargo test schema_file
--
-- It is for reading, and nothing runs it. Each GRANT is on the thing above it, a trigger marked ALWAYS also fires
-- under replication, and the audit's partitions are left out.
";

/// How the lines of comment begin that are about a migration's own steps, or that a later one has made untrue.
const LEFT_OUT: &[&str] = &[
    "stamps.sql keeps",
    "A change to a key, a binding or a limit already",
    "The ledger learns",
    "Conditions on grants and keys",
    "the tables in that order",
    "Requests wait from here",
    "Making the audit's partitions. Migration 1",
    "Adding a column of a constrained domain",
];

/// Follows SQL line by line, and names what each line defines.
#[derive(Default)]
struct Reader {
    table: Option<String>,
    is_in_body: bool,
}

impl Reader {
    /// A thing's name, or `TABLE.NAME` for a column or a constraint.
    fn defined_by(&mut self, line: &str) -> Option<String> {
        self.is_in_body ^= line.matches("$$").count() % 2 == 1;
        let is_keyword = |word: &&str| !word.contains(char::is_lowercase) || *word == "ql3";
        let mut names = line.split(|c: char| !c.is_alphanumeric() && c != '_').filter(|word| !is_keyword(word));
        if self.is_in_body || line.trim_start().starts_with("--") {
            None
        } else if line.starts_with(' ') {
            Some(format!("{}.{}", self.table.as_ref()?, names.next()?))
        } else {
            let name = names.next().map(str::to_owned);
            self.table = name.clone().filter(|_| line.contains(" TABLE ql3.") || line.contains(" DOMAIN ql3."));
            match line.starts_with("CREATE") {
                true => name,
                false => Some(format!("{}.{}", self.table.as_ref()?, names.next().filter(|_| line.contains(" ADD "))?)),
            }
        }
    }
}

/// The migrations' files that share a name.
struct Topic {
    name: String,
    introduction: String,
    things: Vec<String>,
}

/// The topics in order, and the latest comment on each thing.
fn read_migrations() -> (Vec<Topic>, HashMap<String, String>) {
    let read = |path: &str| fs::read_to_string(format!("{DIRECTORY}/migrations/{path}")).unwrap();
    let (mut topics, mut comments) = (Vec::<Topic>::new(), HashMap::new());
    for path in read("mod.rs").split('"').filter(|text| text.ends_with(".sql")) {
        let name = path[5..path.len() - 4].replace('_', " ");
        if topics.iter().all(|topic| topic.name != name) {
            topics.push(Topic { name: name.clone(), introduction: String::new(), things: Vec::new() });
        }
        let topic = topics.iter_mut().find(|topic| topic.name == name).unwrap();
        let (mut reader, mut comment, mut is_first) = (Reader::default(), String::new(), true);
        for line in read(path).lines() {
            let defined = reader.defined_by(line);
            if let Some(text) = line.trim_start().strip_prefix("--") {
                let is_left_out = LEFT_OUT.iter().any(|start| text.trim_start().starts_with(start));
                comment.extend((!is_left_out).then(|| format!("--{text}\n")));
                continue;
            }
            let above = std::mem::take(&mut comment);
            let above = above.trim_start_matches("--\n").trim_end_matches("--\n");
            if std::mem::take(&mut is_first) && line.is_empty() && !above.is_empty() {
                topic.introduction += &format!("--\n{above}");
            }
            comments.extend(defined.clone().filter(|_| !above.is_empty()).map(|name| (name, above.to_owned())));
            topic.things.extend(defined);
        }
    }
    (topics, comments)
}

/// Shortens what PostgreSQL spells out, and breaks the line to fit.
fn tidy(line: &str) -> String {
    let indent = &line[..line.len() - line.trim_start().len()];
    let short = line.replace("'::text[]", "'").replace("'::text", "'").replace(" USING btree", "");
    let (mut rest, mut lines) = (short.replace("timestamp with time zone", "timestamptz"), String::new());
    while let Some(start) = rest.get(..WIDTH).filter(|_| rest.len() > WIDTH) {
        let keywords = [" AND ", " SET ", " WHERE ", " REFERENCES ", " FOR EACH ", " EXECUTE "];
        let before_keyword = keywords.iter().filter_map(|word| start.rfind(word)).max();
        let places = [before_keyword, start.rfind(", ").map(|place| place + 1), start.rfind(' ')];
        let Some(place) = places.into_iter().flatten().find(|&place| place > WIDTH / 2) else { break };
        lines += &format!("{}\n", &rest[..place]);
        rest = format!("{indent}   {}", &rest[place..]);
    }
    lines + &rest
}

fn render(mut things: Vec<(String, String)>) -> String {
    let (topics, mut comments) = read_migrations();
    let mut file = HEADER.to_owned();
    for topic in topics {
        let mut heading = Some(format!("\n\n-- {:=<100}\n{}", topic.name.to_uppercase() + " ", topic.introduction));
        for name in &topic.things {
            for (_, definition) in things.extract_if(.., |thing| thing.0 == *name) {
                file += &(heading.take().unwrap_or_default() + "\n");
                let mut reader = Reader::default();
                for line in definition.lines() {
                    let comment = reader.defined_by(line).and_then(|name| comments.remove(&name)).unwrap_or_default();
                    let indent = if line.starts_with(' ') { "    " } else { "" };
                    file.extend(comment.lines().map(|text| format!("{indent}{text}\n")));
                    file += &(if reader.is_in_body { line.to_owned() } else { tidy(line) } + "\n");
                }
            }
        }
    }
    // What no line of a migration creates under its present name.
    file.extend(things.into_iter().map(|(_, definition)| format!("\n{definition}")));
    file
}

#[tokio::test]
async fn the_schema_file_is_what_the_migrations_make() {
    let postgres = Postgres::start().await;
    let rows = postgres.connect(Role::Owner).await.query(include_str!("schema_file.sql"), &[]).await.unwrap();
    let made = render(rows.iter().map(|row| (row.get(0), row.get(1))).collect());

    let path = format!("{DIRECTORY}/schema.sql");
    if env::var_os(UPDATE).is_some() {
        fs::write(&path, &made).unwrap();
    }
    let kept = fs::read_to_string(path).unwrap();
    let difference = kept.lines().zip(made.lines()).find(|(kept, made)| kept != made);
    assert!(kept == made, "schema.sql is out of date; run this test with {UPDATE}=1. It differs at {difference:#?}");
}
