//! The input is an API description, or path templates, one a line. What is printed must load.

#![no_main]

use std::io;
use std::path::Path;

use serde_json::{Map, json};
use tollbook_fuzz::assert_printable;
use tollbook_fuzz::domain::requirement::Access;
use tollbook_fuzz::import::openapi::{self, ImportError, Options};
use tollbook_fuzz::registry::Registry;

libfuzzer_sys::fuzz_target!(|text: &str| {
    if text.starts_with('/') {
        let paths: Map<_, _> = text.lines().map(|path| (path.to_owned(), json!({ "get": {} }))).collect();
        check(&json!({ "openapi": "3.1.0", "paths": paths }).to_string());
    } else {
        check(text);
    }
});

fn check(description: &str) {
    let file = Path::new("api.yaml");
    let read =
        |path: &Path| if path == file { Ok(description.to_owned()) } else { Err(io::ErrorKind::NotFound.into()) };
    let options = Options {
        project: "default".parse().unwrap(),
        project_params: description.contains("{org}").then(|| "org".to_owned()).into_iter().collect(),
        multi_segment: description.contains("{path}").then(|| "path".to_owned()).into_iter().collect(),
        encoded_slashes: false,
        letter_case: false,
        base_path: None,
        strict_query: true,
    };
    match openapi::import(file, &read, &options) {
        Ok(import) => {
            assert_printable(&import.registry);
            import.notes.lines().for_each(|line| assert_printable(&line));
            let registry = Registry::parse(&import.registry).unwrap();
            assert_eq!(registry.routes().len(), import.route_count);
            let has_public = registry.routes().iter().any(|route| route.access == Access::Public);
            assert!(!has_public || description.contains("x-tollbook-access"), "public unasked");
        }
        Err(ImportError::Unloadable(mistakes)) => panic!("{mistakes}"),
        Err(error) => assert_printable(&error.to_string()),
    }
}
