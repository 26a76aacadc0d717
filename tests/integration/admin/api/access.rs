//! Who may call, and what the server needs to start.

use prost::Message;
use tonic::{Code, Status};
use tonic_reflection::pb::v1::ServerReflectionRequest;
use tonic_reflection::pb::v1::server_reflection_client::ServerReflectionClient;
use tonic_reflection::pb::v1::server_reflection_request::MessageRequest;
use tonic_reflection::pb::v1::server_reflection_response::MessageResponse;

use super::*;
use crate::admin::everything;

const SERVICE: &str = "tollbook.admin.v1.AdminService";

async fn reflect(channel: Channel, asked: MessageRequest) -> Result<MessageResponse, Status> {
    let request = ServerReflectionRequest { host: String::new(), message_request: Some(asked) };
    let answers = ServerReflectionClient::new(channel).server_reflection_info(tokio_stream::once(request)).await?;
    Ok(answers.into_inner().message().await?.unwrap().message_response.unwrap())
}

#[tokio::test]
async fn only_a_listed_certificate_may_call_or_reflect() {
    let postgres = Postgres::start().await;
    let api = Api::start(&postgres).await;
    let (ours, before) = (&api.certificates, everything(&postgres).await);
    let add = async |leaf: Option<&Leaf>| {
        let request = request!(AddSubjectRequest { subject: "user:new" });
        AdminServiceClient::new(api.channel(leaf)).add_subject(request).await
    };
    let list_services = || MessageRequest::ListServices(String::new());

    let mut common_name_only = CertificateParams::default();
    common_name_only.distinguished_name.push(rcgen::DnType::CommonName, PIPELINE);
    for (case, leaf) in [
        ("another name", ours.leaf(&["other.example.org"])),
        ("a longer URI", ours.sign(&with_uri(&format!("{PORTAL}/staging")))),
        ("a wildcard", ours.leaf(&["*.example.org"])),
        ("the common name alone", ours.sign(&common_name_only)),
    ] {
        assert_eq!(add(Some(&leaf)).await.unwrap_err().code(), Code::PermissionDenied, "{case}");
        let reflection = reflect(api.channel(Some(&leaf)), list_services()).await;
        assert_eq!(reflection.unwrap_err().code(), Code::PermissionDenied, "{case}");
    }
    assert!(api.process.log_line("refused a certificate").await.contains("other.example.org"));

    // These do not get past the handshake.
    let mut expired = with_uri(PORTAL);
    expired.not_after = rcgen::date_time_ymd(2020, 1, 1);
    for (case, leaf) in [
        ("no certificate", None),
        ("another authority", Some(Certificates::new().sign(&with_uri(PORTAL)))),
        ("expired", Some(ours.sign(&expired))),
    ] {
        assert_ne!(add(leaf.as_ref()).await.unwrap_err().code(), Code::PermissionDenied, "{case}");
    }
    assert!(api.process.log_line("a TLS connection could not be set up").await.contains("no certificates"));
    assert_eq!(everything(&postgres).await, before);

    let listed = ours.sign(&with_uri(PORTAL));
    add(Some(&listed)).await.unwrap();
    let answer = reflect(api.channel(Some(&listed)), list_services()).await.unwrap();
    let MessageResponse::ListServicesResponse(services) = answer else { panic!("{answer:?}") };
    assert!(services.service.iter().any(|service| service.name == SERVICE));
    let answer =
        reflect(api.channel(Some(&listed)), MessageRequest::FileContainingSymbol(SERVICE.into())).await.unwrap();
    let MessageResponse::FileDescriptorResponse(files) = answer else { panic!("{answer:?}") };
    let file = prost_types::FileDescriptorProto::decode(files.file_descriptor_proto[0].as_slice()).unwrap();
    assert!(file.service[0].method.iter().any(|method| method.name() == "IssueKey"));

    api.process.signal(Signal::SIGTERM);
    assert!(api.process.exited().await.success());
}

#[tokio::test]
async fn it_does_not_start_without_mutual_tls_a_list_of_clients_and_the_admin_role() {
    let postgres = Postgres::start().await;
    let (certificates, port) = (Certificates::new(), free_port());
    let start = || invocation(&postgres, &certificates, &port);
    let no_client_ca = || start().without_env("TOLLBOOK_ADMIN_TLS_CLIENT_CA_FILE");
    let no_tls = no_client_ca().without_env("TOLLBOOK_ADMIN_TLS_CERT_FILE").without_env("TOLLBOOK_ADMIN_TLS_KEY_FILE");

    for (command, says) in [
        (no_tls, "TOLLBOOK_ADMIN_TLS_CERT_FILE: is required"),
        (no_client_ca(), "TOLLBOOK_ADMIN_TLS_CLIENT_CA_FILE: is required"),
        (start().env("TOLLBOOK_ADMIN_ALLOWED_CLIENTS", " , "), "TOLLBOOK_ADMIN_ALLOWED_CLIENTS: is required"),
        (start().env("TOLLBOOK_ADMIN_ALLOWED_CLIENTS", "a.example.org,*.example.org"), "entry 2"),
        (start().env("TOLLBOOK_DATABASE_URL", postgres.url(Role::Runtime)), "tollbook_admin"),
    ] {
        let said = command.await.failure(1);
        assert!(said.contains(says), "{said}");
    }
}
