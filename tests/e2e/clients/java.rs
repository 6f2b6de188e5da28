//! Java, which reads `cacerts` and no variable.

use lab::paths::CA;

use super::*;

pub const JAVA: Client = ("java", "env -i $(command -v java) -XX:TieredStopAtLevel=1 -cp /classes Get $URL");

/// The flag that mounts the class that [`JAVA`] runs.
pub fn classes() -> &'static str {
    static FLAG: OnceLock<String> = OnceLock::new();
    FLAG.get_or_init(|| {
        let folder = folder();
        let source = format!("{folder}/Get.java");
        fs::write(&source, include_str!("Get.java")).unwrap();
        command(format!("{CONDA}/bin/javac"), &["--release", "17", &source]).run_with(b"", PATIENCE).ok();
        format!("--volume={folder}:/classes:ro")
    })
}

#[test]
fn a_jdk_from_a_tarball_trusts_the_box() {
    let store = fs::read(format!("{CONDA}/lib/jvm/lib/security/cacerts")).unwrap();
    assert_eq!(store[0], 0x30, "this test is for PKCS #12");
    let [mount, path] = conda();
    assert_under_run_and_exec(&Engine::Docker.stock_image(), &[&mount, &path, classes()], &[JAVA]);
}

#[test]
fn debians_java_trusts_the_box() {
    let jks = format!("od -An -tx1 -N4 /etc/ssl/certs/java/cacerts | grep 'fe ed fe ed' && {}", JAVA.1);
    assert_under_run_and_exec(debian_clients(), &[classes()], &[("java", &jks)]);
}

#[test]
fn a_jdk_that_no_variable_names_is_found_in_opt() {
    let jdk = format!("--volume={CONDA}/lib/jvm:/opt/jdk:ro");
    let image = Engine::Docker.stock_image();
    let client = format!("LD_LIBRARY_PATH={CONDA}/lib /opt/jdk/bin/java -cp /classes Get $URL");
    assert_under_run(&image, &TestBox::new(POLICY), &[&jdk, &shared(CONDA), classes()], &[("java", &client)]);
}

#[test]
fn both_formats_keep_their_own_roots_and_open_with_the_usual_password() {
    for (format, options) in [("JKS", ""), ("PKCS12", "-J-Dkeystore.pkcs12.certProtectionAlgorithm=NONE")] {
        let folder = folder();
        let keytool = "keytool -keystore /etc/ssl/certs/java/cacerts -storepass changeit";
        let import = format!("{keytool} {options} -storetype {format} -importcert -noprompt -alias own -file {CA}");
        let store = format!("--volume={folder}:/etc/ssl/certs/java");
        debian_clients()
            .command(Runtime::Runc, &[&store, &shared(CA)], &["sh", "-c", &import])
            .run_with(b"", PATIENCE)
            .ok();
        let script = format!("java -cp /classes Get https://other.example.test/ && {keytool} -list");
        let mut run =
            debian_clients().command(&box_without_ca_files(POLICY), &[&store, classes()], &["sh", "-c", &script]);
        let output = run.run_with(b"", PATIENCE);
        for text in ["hello from other.example.test", &format!("type: {format}"), "2 entries", "agent-box-"] {
            assert!(output.ok().contains(text), "{text:?} is missing:\n{output}");
        }
    }
}
