//! Usage: echo server PORT | client PORT FILE ROUNDS. The client checks every echo itself.

use std::io::{self, ErrorKind, Read, Write};
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream};
use std::os::unix::io::OwnedFd;
use std::process::Command;
use std::time::Duration;
use std::{env, fs, thread};

fn serve(address: SocketAddr) -> io::Result<()> {
    for stream in TcpListener::bind(address)?.incoming() {
        // Not io::copy, which may splice.
        let mut stream = stream?;
        let mut buffer = vec![0; 64 * 1024];
        while let size @ 1.. = stream.read(&mut buffer)? {
            stream.write_all(&buffer[..size])?;
        }
    }
    Ok(())
}

fn expect_echo(mut stream: &TcpStream, data: &[u8]) -> io::Result<()> {
    let mut echo = vec![0; data.len()];
    let peeked = stream.peek(&mut echo[..16])?;
    assert!(peeked > 0 && echo[..peeked] == data[..peeked], "wrong peek");
    stream.read_exact(&mut echo)?;
    assert!(echo == data, "wrong echo");
    Ok(())
}

fn ask(address: SocketAddr, path: &str, rounds: usize) -> io::Result<()> {
    let data = fs::read(path)?;
    let mut stream = TcpStream::connect_timeout(&address, Duration::from_secs(60))?;
    let writer = stream.try_clone()?;
    for _ in 1..rounds {
        thread::scope(|scope| {
            scope.spawn(|| (&writer).write_all(&data).unwrap());
            expect_echo(&stream, &data)
        })?;
    }

    stream.set_read_timeout(Some(Duration::from_millis(50)))?;
    assert_eq!(stream.read(&mut [0]).unwrap_err().kind(), ErrorKind::WouldBlock);
    stream.set_read_timeout(None)?;

    // posix_spawn's file actions put the socket on the child's stdout.
    let mut cat = Command::new("cat").arg(path).stdout(OwnedFd::from(writer)).spawn()?;
    expect_echo(&stream, &data)?;
    assert!(cat.wait()?.success());
    stream.shutdown(Shutdown::Write)?;
    assert_eq!(stream.read(&mut [0])?, 0);
    Ok(())
}

fn main() -> io::Result<()> {
    let args: Vec<String> = env::args().collect();
    let address = SocketAddr::from(([127, 0, 0, 1], args[2].parse().unwrap()));
    match args[1].as_str() {
        "server" => serve(address),
        _ => ask(address, &args[3], args[4].parse().unwrap()),
    }
}
