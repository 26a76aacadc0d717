//! PostgreSQL: connecting, migrating, and the two statements on the request path.

pub mod admin_error;
pub mod approval_notices;
pub mod audit_log;
pub mod batch;
pub mod bootstrap;
pub mod changes;
pub mod following;
pub mod lookup;
pub mod metrics;
pub mod permission_uses;
pub mod pg;
pub mod schema;
pub mod seal_age;
pub mod tally;
pub mod waiting_calls;

/// The server's message and hint. Its `DETAIL` is left out, because that can quote a row, and so
/// a digest.
pub fn describe(error: &tokio_postgres::Error) -> String {
    match (error.as_db_error(), std::error::Error::source(error)) {
        (Some(server), _) => {
            let hint = server.hint().map(|hint| format!(". {hint}")).unwrap_or_default();
            format!("{} (SQLSTATE {}){hint}", server.message(), server.code().code())
        }
        (None, Some(cause)) => format!("{error}: {cause}"),
        (None, None) => error.to_string(),
    }
}

/// What to say of a `server_version_num` outside the supported range.
pub fn version_warning(server_version: i32) -> Option<String> {
    let major = server_version / 10_000;
    (!(16..=18).contains(&major)).then(|| format!("this is PostgreSQL {major}; versions 16 to 18 are supported"))
}
