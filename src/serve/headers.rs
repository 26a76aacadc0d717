//! Which of a passing request's headers to set and to remove, in no proxy's terms.

use std::borrow::Cow;

use percent_encoding::{AsciiSet, CONTROLS, utf8_percent_encode};

use crate::domain::address_voucher;
use crate::domain::carrier::{AUTHORIZATION, Carrier, Subprotocols, WEBSOCKET_PROTOCOL};
use crate::domain::headers::{Headers, is_like, strip_like};
use crate::domain::identity_field::IdentityField;
use crate::domain::session::{self, COOKIE};
use crate::domain::subject::SubjectType;
use crate::gate::follow::KIND_HEADER;
use crate::gate::{Admission, Answer, Handling};
use crate::registry::fields::backend::{ASSERTION_HEADER, BackendOptions, HeaderSource};

/// With one of these, a backend would run another method than the one that was authorized.
const METHOD_OVERRIDES: [&str; 3] = ["x-http-method-override", "x-http-method", "x-method-override"];

const USUAL_REMOVALS: usize = 16;

const OUTSIDE_VISIBLE_ASCII: &AsciiSet = &CONTROLS.add(b' ').add(b'%');

/// Envoy removes after it sets, so no header is both set and removed.
#[derive(Default)]
pub struct HeaderChanges<'a> {
    /// Who calls. The proxy's access log may want more of it than the backend does.
    pub identity: Vec<(IdentityField, Cow<'a, str>)>,
    /// For `x-tollbook-subject-id`, where no `x-tollbook-subject-type` goes with it.
    pub id_alone: Option<Cow<'a, str>>,
    pub set: Vec<(&'a str, Cow<'a, str>)>,
    pub remove: Vec<&'a str>,
    /// Whether the gate must choose a WebSocket's subprotocol, should the backend choose none.
    pub answers_stand_in: bool,
    /// Goes on the response.
    pub for_caller: Option<(&'static str, &'static str)>,
}

impl<'a> HeaderChanges<'a> {
    pub fn new(answer: &'a Answer, handling: &'a Handling, sent: &'a Headers) -> Self {
        let backend = handling.backend();
        let mut changes = Self { remove: Vec::with_capacity(USUAL_REMOVALS), ..Self::default() };
        if let Answer::Admitted(admission) = answer {
            changes.describe_caller(admission, backend);
            changes.for_caller = admission.notice();
            changes.set.extend(admission.address_voucher.as_deref().map(|it| (address_voucher::HEADER, it.into())));
        }
        changes.set.extend(handling.assertion.as_deref().map(|token| (ASSERTION_HEADER, token.into())));
        changes.remove_forgeries(backend, &handling.mapped_headers, sent);
        // In shadow mode a request passes as it came, but for a forged identity. That ends where a backend
        // takes the gate's word for it, since it must then run the very method that was authorized.
        let has_credential = handling.backend_credential.is_some();
        if handling.enforced || has_credential || !changes.set.is_empty() {
            changes.remove_method_overrides(sent);
        }
        if handling.enforced || has_credential {
            changes.remove.extend((!handling.forward_authorization).then_some(AUTHORIZATION));
            changes.remove.extend(handling.route.iter().flat_map(|it| it.credentials.header_names()));
        }
        let reads = |carrier| handling.route.as_ref().is_some_and(|route| route.credentials.has(&carrier));
        if reads(Carrier::WebsocketProtocol) {
            changes.remove_our_subprotocols(sent);
        }
        // On every route, since a browser sends its cookies to the whole host.
        match session::backends_cookies(sent, reads(Carrier::Session)) {
            Some(others) if others.is_empty() => changes.remove.push(COOKIE),
            others => changes.set.extend(others.map(|others| (COOKIE, others.into()))),
        }
        let credential = handling.backend_credential.as_ref();
        changes.set.extend(credential.map(|value| (AUTHORIZATION, value.expose().into())));
        changes.set.extend(handling.pass.as_ref().map(|pass| (KIND_HEADER, pass.kind.into())));
        changes.remove.retain(|name| !changes.set.iter().any(|(set, _)| set == name));
        changes
    }

    fn describe_caller(&mut self, admission: &'a Admission, backend: &'a BackendOptions) {
        let is_metadata = |field| backend.metadata && field != IdentityField::Subject;
        let wanted = IdentityField::ALL.iter().filter(|field| is_metadata(**field) || backend.sets(**field));
        if backend.sets_id_alone() {
            self.id_alone = value_of(alone(IdentityField::SubjectId, admission), admission);
        }
        self.identity.reserve(IdentityField::ALL.len());
        self.identity.extend(wanted.filter_map(|&field| Some((field, value_of(field, admission)?))));
        self.set.extend(backend.headers.iter().filter_map(|(name, source)| {
            let value = match source {
                HeaderSource::Identity(field) => value_of(alone(*field, admission), admission)?,
                HeaderSource::Claim(claim) => {
                    admission.principal().token()?.claim(claim).filter(|text| survives_as_header(text))?.into()
                }
            };
            Some((name.as_str(), value))
        }));
    }

    fn remove_forgeries(&mut self, backend: &BackendOptions, mapped: &'a [String], sent: &'a Headers) {
        // These are named whether seen or not, because Envoy can be told to show the gate only some headers.
        let is_set = |field| backend.sets(field) && self.identity.iter().any(|(known, _)| *known == field);
        let unset = IdentityField::ALL.iter().filter(|field| !is_set(**field));
        let others = sent.iter().map(|(name, _)| name).filter(|name| {
            let is_ours = strip_like(name, "x-tollbook-").is_some();
            (is_ours && !IdentityField::ALL.iter().any(|field| field.header() == *name))
                || mapped.iter().any(|it| it != name && is_like(name, it))
        });
        self.remove.extend(unset.map(|field| field.header()).chain(others));
        self.remove.extend(mapped.iter().map(String::as_str));
    }

    fn remove_method_overrides(&mut self, sent: &'a Headers) {
        let respelt =
            sent.iter().map(|(name, _)| name).filter(|name| METHOD_OVERRIDES.iter().any(|it| is_like(name, it)));
        self.remove.extend(respelt.chain(METHOD_OVERRIDES));
    }

    fn remove_our_subprotocols(&mut self, sent: &Headers) {
        let Subprotocols { has_ours, has_stand_in, others } = Subprotocols::of(sent);
        self.answers_stand_in = has_stand_in;
        match (has_ours, others.is_empty()) {
            (false, _) => {}
            (true, true) => self.remove.push(WEBSOCKET_PROTOCOL),
            (true, false) => self.set.push((WEBSOCKET_PROTOCOL, others.into())),
        }
    }
}

/// What to send for `field` where no type goes with it. A project could name its program `admin`, or after a person.
fn alone(field: IdentityField, admission: &Admission) -> IdentityField {
    let needs_type = field == IdentityField::SubjectId && admission.principal().identity().is_a_projects_program();
    if needs_type { IdentityField::Subject } else { field }
}

fn value_of(field: IdentityField, admission: &Admission) -> Option<Cow<'_, str>> {
    let subject = &admission.principal().identity().actor.subject;
    Some(match field {
        IdentityField::Subject => {
            format!("{}:{}", subject.kind(), utf8_percent_encode(subject.id(), OUTSIDE_VISIBLE_ASCII)).into()
        }
        IdentityField::SubjectType => subject.kind().as_str().into(),
        IdentityField::SubjectId => utf8_percent_encode(subject.id(), OUTSIDE_VISIBLE_ASCII).into(),
        IdentityField::Assurance if subject.kind() == SubjectType::User => "single_factor".into(),
        IdentityField::Assurance => "service".into(),
        IdentityField::Operation => admission.operation().as_str().into(),
        IdentityField::EventId => admission.event_id().to_string().into(),
        IdentityField::ExpiresAt => format!("{:.0}", admission.expires_at()).into(),
        IdentityField::Project => admission.role()?.0.as_str().into(),
        IdentityField::Role => admission.role()?.1.as_str().into(),
    })
}

/// A backend trims a value, so ` admin` would become `admin`. Such a claim is left out, and never mended.
fn survives_as_header(text: &str) -> bool {
    !text.is_empty() && text.trim() == text && !text.contains(char::is_control)
}
