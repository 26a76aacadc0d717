//! The Model Context Protocol's Streamable HTTP transport: what a request asks for, and how to refuse it.
//!
//! The gate and the server each parse the message. Whatever they could read differently is refused.

mod ask;
pub mod catalog;
mod headers;
pub mod json;
mod message;
pub mod reply;
pub mod resource;
pub mod session;
pub mod tool_answer;

pub use ask::Ask;
pub use message::Message;

use crate::domain::content::NotShownWhole;

/// Why a request is not one unambiguous message. No error quotes the request.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub enum Malformed {
    #[error(transparent)]
    NotShownWhole(#[from] NotShownWhole),
    #[error("the content-type is not application/json in UTF-8")]
    ContentType,
    #[error("the body is not one JSON value in UTF-8")]
    NotJson,
    #[error("the JSON is nested too deeply")]
    TooDeep,
    #[error("the JSON has too many values")]
    TooManyValues,
    #[error("an object has a key twice")]
    RepeatedKey,
    #[error("a key could be taken for another that the gate reads, as `Name` for `name`")]
    LookalikeKey,
    #[error("the body is a batch; send each message in a request of its own")]
    Batch,
    #[error("the body is not a JSON-RPC 2.0 request, notification or response")]
    NotJsonRpc,
    #[error("a tools/call needs an id, the name of a tool, and its arguments in an object")]
    ToolCall,
    #[error("a completion/complete needs a `ref` whose `type` is ref/prompt or ref/resource")]
    Completion,
    #[error("an Mcp-Method, Mcp-Name or Mcp-Param header disagrees with the body")]
    Header,
    #[error("only a POST carries a message")]
    BodyWithoutPost,
    #[error("Mcp-Session-Id is repeated, or has a comma or a character that is not visible ASCII")]
    SessionId,
}

#[cfg(test)]
mod tests;
