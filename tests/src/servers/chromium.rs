//! Debian's Chromium, headless and unmodified, on a loopback page that makes many requests.

use std::io::{BufRead as _, BufReader, Write as _};
use std::net::{TcpListener, TcpStream};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};

use crate::process::wait_for;
use crate::tools;

pub struct Chromium {
    /// Its profile. The path is in the browser's arguments, and in its children's titles.
    pub profile: PathBuf,
    port: u16,
    requests: u32,
    served: Arc<AtomicU32>,
}

impl Chromium {
    /// Serves the page, for as long as this process lives.
    pub fn create(folder: &Path, requests: u32) -> Self {
        tools::apt(&["chromium"]);
        let listener = TcpListener::bind("127.0.0.1:0").expect("a loopback port");
        let port = listener.local_addr().expect("its address").port();
        let served = Arc::new(AtomicU32::new(0));
        let counter = served.clone();
        std::thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let counter = counter.clone();
                std::thread::spawn(move || serve(&stream, requests, &counter));
            }
        });
        Self { profile: folder.join("chromium"), port, requests, served }
    }

    /// It runs until it is stopped; SIGTERM stops it cleanly.
    pub fn command(&self, flags: &[&str]) -> Command {
        let mut browser = Command::new("/usr/lib/chromium/chromium");
        browser.args(["--headless", "--no-sandbox", "--no-first-run", "--no-proxy-server"]);
        browser.args(["--disable-background-networking", "--disable-component-update"]);
        browser.arg("--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1");
        browser.arg(format!("--user-data-dir={}", self.profile.display())).args(flags);
        browser.arg(format!("http://127.0.0.1:{}/", self.port));
        browser.stdout(Stdio::null()).stderr(Stdio::null());
        browser
    }

    /// Waits until the page has made all its requests.
    pub fn wait_until_done(&self) {
        let mut seen = 0;
        while seen < self.requests {
            let served = || Some(self.served.load(Ordering::Relaxed));
            seen = wait_for("the page's requests", || served().filter(|served| *served > seen));
        }
    }
}

fn page(requests: u32) -> String {
    format!(
        "<body><script>
         let next = 0;
         async function work() {{
             while (next < {requests}) {{
                 document.body.textContent = await (await fetch('/item/' + next++)).text() + next;
             }}
         }}
         for (let i = 0; i < 6; i++) work();
         </script>"
    )
}

fn serve(mut stream: &TcpStream, requests: u32, served: &AtomicU32) -> Option<()> {
    let mut lines = BufReader::new(stream).lines().map_while(Result::ok);
    loop {
        let is_item = lines.next()?.starts_with("GET /item/");
        lines.find(String::is_empty)?;
        let body = if is_item { "item ".to_owned() } else { page(requests) };
        let head = "HTTP/1.1 200 OK\r\nContent-Type: text/html\r\nCache-Control: no-store";
        let answer = format!("{head}\r\nContent-Length: {}\r\n\r\n{body}", body.len());
        stream.write_all(answer.as_bytes()).ok()?;
        served.fetch_add(is_item.into(), Ordering::Relaxed);
    }
}
