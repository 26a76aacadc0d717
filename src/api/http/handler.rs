//! What answers a route: a function from two typed parts of the request to a typed answer. The same types
//! parse the request and describe it, so the OpenAPI document cannot differ from what is served.

use std::sync::Arc;

use futures_util::future::BoxFuture;
use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::call::Call;
use super::fields::Fields;
use super::problem::Problem;
use super::sending::Content;

pub type Reply<T> = Result<T, Problem>;
type Run = dyn Fn(Arc<Call>, Fields) -> BoxFuture<'static, Reply<Content>> + Send + Sync;

pub struct Handler {
    pub summary: &'static str,
    pub takes: [fn(&mut SchemaGenerator) -> Schema; 2],
    pub answers: fn(&mut SchemaGenerator) -> Value,
    pub run: Box<Run>,
}

/// For a handler that takes fewer than two parts.
#[derive(Deserialize, JsonSchema)]
pub struct Nothing {}

pub fn handler<A, B, R, F>(summary: &'static str, answer: fn(Arc<Call>, A, B) -> F) -> Handler
where
    A: DeserializeOwned + JsonSchema + Send + 'static,
    B: DeserializeOwned + JsonSchema + Send + 'static,
    R: Answer,
    F: Future<Output = Reply<R>> + Send + 'static,
{
    let run: Box<Run> = Box::new(move |call, fields| {
        Box::pin(async move { answer(call, fields.parse()?, fields.parse()?).await?.into_content() })
    });
    Handler { summary, takes: [A::json_schema, B::json_schema], answers: R::describe, run }
}

pub trait Answer {
    /// An OpenAPI `content` object.
    fn describe(schemas: &mut SchemaGenerator) -> Value;
    fn into_content(self) -> Reply<Content>;
}

impl<T: Serialize + JsonSchema> Answer for T {
    fn describe(schemas: &mut SchemaGenerator) -> Value {
        json!({"application/json": {"schema": schemas.subschema_for::<T>()}})
    }

    fn into_content(self) -> Reply<Content> {
        Ok(Content {
            kind: "application/json",
            header: None,
            parts: vec![serde_json::to_vec(&self).map_err(Problem::failed)?],
        })
    }
}

/// A file to download.
impl Answer for Content {
    fn describe(_: &mut SchemaGenerator) -> Value {
        json!({"application/jsonl": {}, "text/csv": {}})
    }

    fn into_content(self) -> Reply<Content> {
        Ok(self)
    }
}
