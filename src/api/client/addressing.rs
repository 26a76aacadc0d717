//! From a request's fields to one of the portal's routes.
//!
//! Most endpoints have two: one in a project, for its admins, and one across all, for portal administrators.
//! A command need not name its project, so the portal is asked which is meant.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Map, Value, json};
use url::form_urlencoded;

use super::{Client, answers};
use crate::admin::AdminError;
use crate::admin::api_request::ApiRequest;
use crate::api::http::Scope;
use crate::domain::Invalid;
use crate::registry::portal::{self, Address, Endpoint, Read, Search, Who};

const IN_A_SEGMENT: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b':');
const PROJECTS_NAMED: usize = 10;

type Fields = Map<String, Value>;

pub struct Addressed {
    pub route: Address,
    pub project: Option<String>,
    pub method: http::Method,
    pub target: String,
    pub body: Fields,
}

impl Client {
    pub(super) async fn address(&self, request: ApiRequest) -> Result<Addressed, AdminError> {
        let endpoint = request.endpoint;
        let mut fields = request.into_fields().ok_or_else(no_route)?;
        // Of several routes, the one whose path takes the most of the fields.
        let fitting = |in_project: bool| {
            let fits = |route: &Address| route.parameters().all(|name| name == "project" || fields.contains_key(name));
            let routes = portal::addresses(endpoint).filter(|route| route.is_in_project() == in_project).filter(fits);
            routes.max_by_key(|route| route.parameters().count())
        };
        let route = match (fitting(true), fitting(false)) {
            (Some(in_project), _) if fields.contains_key("project") => in_project,
            (None, across) => across.ok_or_else(no_route)?,
            (_, Some(across)) if across.who == Who::Anyone || endpoint.takes_a_file() => across,
            (Some(in_project), across) => self.choose(in_project, across, &mut fields).await?,
        };
        fill(route, fields)
    }

    /// For a command that names no project.
    async fn choose(
        &self,
        in_project: Address,
        across: Option<Address>,
        fields: &mut Fields,
    ) -> Result<Address, AdminError> {
        let named = |kind: &'static str| match in_project.path.contains(&format!("/{kind}s/{{id}}")) {
            true => Some((kind, text(fields.get("id")?))),
            false => Some((kind, text(fields.get(kind)?))),
        };
        let thing = named("key").or_else(|| named("approval"));
        let about = thing.iter().map(|(kind, id)| ((*kind).to_owned(), json!(id))).collect();
        let asking = fill(portal::addresses(Read::Scope.into()).next().ok_or_else(no_route)?, about)?;
        let Scope { is_portal_admin, projects } = answers::parse(&self.send(&asking, None).await?)?;
        let is_read = !matches!(in_project.endpoint, Endpoint::Write(_));
        match (across, thing, projects.as_slice()) {
            // A request for a role is decided by people who may administer no project.
            (Some(across), _, []) if across.who == Who::Approver => Ok(across),
            (Some(across), ..) if is_portal_admin && across.who != Who::Approver => Ok(across),
            (_, thing, [only]) if thing.is_some() || is_read => {
                if thing.is_none() {
                    (self.note)(&format!("this covers project {only}, the one that you administer"));
                }
                fields.insert("project".into(), json!(only));
                Ok(in_project)
            }
            (_, Some((kind, id)), _) => {
                Err(AdminError::NotFound(format!("there is no {kind} {id} in a project that you administer")))
            }
            (_, None, []) if in_project.endpoint == Search::Events.into() => {
                (self.note)("you administer no project, so these are your own requests");
                portal::addresses(Search::OwnEvents.into()).next().ok_or_else(no_route)
            }
            // Its refusal says who may.
            (Some(across), None, []) => Ok(across),
            (_, None, projects) => {
                let yours = projects.iter().take(PROJECTS_NAMED).map(String::as_str).collect::<Vec<_>>().join(", ");
                let yours = if yours.is_empty() { yours } else { format!("; you administer {yours}") };
                Err(Invalid(format!("through the portal, this needs --project{yours}")).into())
            }
        }
    }
}

/// What the path does not take goes in a read's query, or else in the body.
fn fill(route: Address, mut fields: Fields) -> Result<Addressed, AdminError> {
    let method: http::Method = route.method.to_string().parse().map_err(|_| no_route())?;
    let project = fields.get("project").map(text);
    let mut target = format!("{}{}", portal::ROOT, route.path);
    for name in route.parameters() {
        let value = text(&fields.remove(name).ok_or_else(no_route)?);
        target = target.replace(&format!("{{{name}}}"), &utf8_percent_encode(&value, IN_A_SEGMENT).to_string());
    }
    if method == http::Method::GET {
        // A filter that is off is left out, since the route may not have it.
        let mut query = form_urlencoded::Serializer::new(String::new());
        for (name, value) in std::mem::take(&mut fields).into_iter().filter(|(_, value)| *value != false) {
            let values = value.as_array().map_or(std::slice::from_ref(&value), Vec::as_slice);
            query.extend_pairs(values.iter().map(|value| (&name, text(value))));
        }
        target = format!("{target}?{}", query.finish()).trim_end_matches('?').to_owned();
    }
    Ok(Addressed { route, project, method, target, body: fields })
}

fn text(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), str::to_owned)
}

fn no_route() -> AdminError {
    AdminError::Failed("the portal's API has no route for this; run it with a database login".into())
}
