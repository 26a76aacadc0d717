use super::*;

fn read(url: &str, variables: &[(&str, &str)]) -> Result<DatabaseSettings, String> {
    let variable = |name: &str| Ok(variables.iter().find(|it| it.0 == name).map(|it| it.1.into()));
    Parameters::read(url, URL, variable).and_then(|it| DatabaseSettings::read(&it)).map_err(|error| error.to_string())
}

#[test]
fn each_host_gets_the_whole_login() {
    let url =
        "postgresql://gate:p%40ss@a:5433,[::1]/books?sslmode=verify-full&application_name=x'y&sslrootcert=%2Fca.pem";
    let settings = read(url, &[]).unwrap();
    let ports: Vec<_> = settings.hosts.iter().map(Config::get_ports).collect();
    assert_eq!(ports, [[5433], [5432]]);
    for host in &settings.hosts {
        assert_eq!(host.get_password(), Some(b"p@ss".as_slice()));
        assert_eq!((host.get_dbname(), host.get_application_name()), (Some("books"), Some("x'y")));
    }
    assert_eq!(settings.tls.mode(), SslMode::VerifyFull);
    assert_eq!(settings.tls.root_cert, Some("/ca.pem".into()));
}

#[test]
fn a_password_that_was_not_encoded_is_refused_without_being_shown() {
    let passwords = ["hunter2@hunter3", "hunter2/hunter3", "12/hunter3", "hunter2?hunter3=x", "a@b?hunter3=x"];
    let urls = passwords.map(|password| format!("postgres://gate:{password}@db/books"));
    for url in urls.iter().map(String::as_str).chain(["postgres://gate@db/books?password=a&hunter3=x"]) {
        let error = read(url, &[]).err().unwrap();
        assert!(!error.contains("hunter") && error.contains("percent-encode"), "{error}");
    }
}

#[test]
fn a_variable_fills_in_only_what_the_url_leaves_out() {
    let variables = [("PGHOST", "a,b"), ("PGPORT", "6432"), ("PGUSER", "ada"), ("PGSSLMODE", "verify-full")];
    let bare = read("postgres://", &variables).unwrap();
    assert_eq!(bare.hosts.iter().map(Config::get_ports).collect::<Vec<_>>(), [[6432], [6432]]);
    assert_eq!((bare.hosts[1].get_user(), bare.tls.mode()), (Some("ada"), SslMode::VerifyFull));

    let full = read("postgres://gate@db:1/books?sslmode=disable", &variables).unwrap();
    assert_eq!((full.hosts.len(), full.hosts[0].get_ports()), (1, [1].as_slice()));
    assert_eq!((full.hosts[0].get_user(), full.tls.mode()), (Some("gate"), SslMode::Disable));
}

#[test]
fn only_this_machine_goes_unverified_by_default() {
    let mode = |hosts: &str| read(&format!("postgres://{hosts}"), &[]).unwrap().tls.mode();
    for hosts in ["localhost", "127.0.0.2,[::1]", "%2Frun", "db?sslmode=prefer"] {
        assert_eq!(mode(hosts), SslMode::Prefer, "{hosts}");
    }
    for hosts in ["db", "localhost,192.0.2.1", "localhost?hostaddr=192.0.2.1"] {
        assert_eq!(mode(hosts), SslMode::VerifyFull, "{hosts}");
    }
}

#[test]
fn a_socket_directory_is_a_host() {
    for url in ["postgres:///books?host=/run/postgresql", "postgres://%2Frun%2Fpostgresql/books"] {
        assert_eq!(read(url, &[]).unwrap().hosts[0].get_hosts(), [Host::Unix("/run/postgresql".into())]);
    }
}

#[test]
fn what_cannot_be_honoured_is_named_with_its_variable() {
    for (query, variables, expected) in [
        ("gssencmode=require", [].as_slice(), "TOLLBOOK_DATABASE_URL: gssencmode: Tollbook cannot honour"),
        ("sslmod=require", &[], "unknown parameter \"sslmod\""),
        ("connect_timeout=soon", &[], "TOLLBOOK_DATABASE_URL: connect_timeout: "),
        ("hostaddr=::1,::2", &[], "hostaddr: must have one entry"),
        ("ssl_max_protocol_version=TLSv1.1", &[], "ssl_max_protocol_version: must be TLSv1.2 or later"),
        ("", &[("PGSSLCRL", "/crl.pem")], "PGSSLCRL: sslcrl: Tollbook cannot honour"),
        ("", &[("PGSSLMODE", "verify")], "PGSSLMODE: "),
        ("", &[("PGPORT", "tcp://db")], "PGPORT: port: "),
    ] {
        let error = read(&format!("postgres://gate@db/books?{query}"), variables).err().unwrap();
        assert!(error.contains(expected) && !error.contains("password"), "{error}");
    }
}

#[test]
fn the_first_matching_line_of_a_passfile_has_the_password() {
    let text = "#db:*:*:*:comment\r\n\r\nother:*:*:*:no\r\ndb:5432:*:gate:a\\:b\\\\c\r\n*:*:*:*:anyone\r\n";
    let find = |user| passfile::find(text, ["db", "5432", "books", user]).unwrap().expose().to_owned();
    assert_eq!([find("gate"), find("ada")], ["a:b\\c", "anyone"]);
}
