mod access_matrix;
mod defaults;
mod letter_case;
mod matching;
mod mistakes;
mod order_properties;
mod path_allows;
mod path_properties;
mod services;

use super::{Registry, RequestLine, Resolved, Unrouted};

/// Public routes from lines of `OPERATION METHOD PATH [further: fields]`.
fn public_routes(lines: &[&str]) -> String {
    let mut text = "version: 1\nroutes:\n".to_owned();
    for line in lines {
        let words: Vec<_> = line.splitn(4, ' ').chain([""]).collect();
        let [operation, method, path, more, ..] = words[..] else { panic!("{line}") };
        text +=
            &format!("  - {{ operation: {operation}, method: {method}, path: '{path}', access: public, {more} }}\n");
    }
    text
}

/// The same, each with a permission of its own.
fn routes_with_own_rules(lines: &[&str]) -> String {
    let (mut text, mut permissions) = (public_routes(lines), "permissions:\n".to_owned());
    for n in 0..lines.len() {
        text = text.replacen("access: public", &format!("permission: p{n}, project: default"), 1);
        permissions += &format!("  p{n}: {{ role: viewer }}\n");
    }
    text + &permissions
}

fn registry(lines: &[&str]) -> Registry {
    Registry::parse(&public_routes(lines)).unwrap()
}

fn request<'a>(method: &'a str, target: &'a str) -> RequestLine<'a> {
    RequestLine { method, host: "gate.example.com", target, ..RequestLine::default() }
}

/// The operation, or the status of the refusal.
fn verdict(resolved: Result<Resolved, Unrouted>) -> String {
    match resolved {
        Ok(resolved) if resolved.is_preflight => format!("preflight for {}", resolved.route.operation),
        Ok(resolved) => resolved.route.operation.to_string(),
        Err(Unrouted::Invalid(_)) => "400".to_owned(),
        Err(Unrouted::NotFound) => "404".to_owned(),
    }
}
