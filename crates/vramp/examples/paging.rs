//! Fills three times the budget, saves it to a file, and checks it through a file-backed buffer.
//!
//!     cargo run -p vramp --example paging                      # on a GPU
//!     VRAMP_BACKEND=cpu cargo run -p vramp --example paging    # without one

use std::process::ExitCode;

use vramp::{Device, File, Part};

const TILE: u64 = 4 << 20;
const TILES: u64 = 12;

fn tile(number: u64) -> Vec<u8> {
    (0..TILE / 8).flat_map(|word| (word * TILES + number).to_le_bytes()).collect()
}

fn run() -> Result<(), Box<dyn std::error::Error>> {
    vramp::configure("vram", "16MiB")?;
    let device = Device::new(0)?;
    let stream = device.create_stream()?;

    let mut data = stream.alloc(TILES * TILE)?;
    for number in 0..TILES {
        data.upload(number * TILE, &tile(number))?;
    }
    let path = std::env::temp_dir().join(format!("vramp-paging-{}", std::process::id()));
    File::create(&path)?.write(&data, &[Part { bytes: data.size(), ..Part::default() }])?;
    drop(data);

    let (saved, mut seen) = (File::open(&path)?.map(0, TILES * TILE, &stream)?, vec![0; TILE as usize]);
    for number in 0..TILES {
        saved.download(number * TILE, &mut seen)?;
        assert!(seen == tile(number), "tile {number} is wrong");
    }
    std::fs::remove_file(&path)?;

    let stats = device.stats()?;
    println!("{} MiB came back right through {} MiB", saved.size() >> 20, stats.peak_held_bytes >> 20);
    Ok(())
}

fn main() -> ExitCode {
    run().inspect_err(|error| eprintln!("paging: {error}")).map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}
