//! Why a description gives no registry.

#[derive(Debug, thiserror::Error)]
pub enum ImportError {
    #[error("{0}")]
    Unreadable(String),
    #[error("{0}")]
    Mistaken(String),
    #[error("the routes made from this description do not load:\n{0}")]
    Unloadable(String),
}
