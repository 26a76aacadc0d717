//! Values that JSON and a query carry as text.

use schemars::JsonSchema;

/// Makes a type readable from a string, and describes it for the OpenAPI document.
macro_rules! written_as_text {
    ($name:ty, $description:literal) => {
        $crate::domain::text::written_as_text!($name, $description, str::parse::<$name>);
    };
    ($name:ty, $description:literal, $parse:expr) => {
        impl<'de> serde::Deserialize<'de> for $name {
            fn deserialize<D: serde::Deserializer<'de>>(text: D) -> Result<Self, D::Error> {
                $parse(&String::deserialize(text)?).map_err(serde::de::Error::custom)
            }
        }

        impl schemars::JsonSchema for $name {
            fn schema_name() -> std::borrow::Cow<'static, str> {
                stringify!($name).into()
            }

            fn json_schema(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
                schemars::json_schema!({"type": "string", "description": $description})
            }
        }
    };
}

pub(crate) use written_as_text;

#[derive(JsonSchema)]
#[schemars(inline, extend("format" = "date-time"))]
#[allow(dead_code, reason = "it stands in for jiff's Timestamp, which has no schema")]
pub struct Moment(String);
