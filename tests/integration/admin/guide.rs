//! Follows `docs/guides/company.md`.

use crate::support::*;

#[tokio::test]
async fn the_guide_onboards_a_company_from_a_file_and_answers_an_auditor() {
    let (api, proxy) = (free_port(), free_port());
    let own_values = Variables::new().with("API", api.address()).with("PROXY", proxy.address());

    follow_guide(include_str!("../../../docs/guides/company.md"), &own_values).await;
}
