//! A plan as one block, on the CPU back end.

use vramp::{Device, ErrorKind, Op, Type};

#[test]
fn views_serve_as_buffers_and_keep_their_block_alive() -> anyhow::Result<()> {
    vramp::configure("backend", "cpu")?;
    vramp::configure("vram", "16MiB")?;
    let (file, stream) = (tempfile::NamedTempFile::new()?, Device::new(0)?.create_stream()?);
    let plan = "id,lower,upper,size,alignment,offset\nx,0,2,3,65536,0\ny,1,3,3,1,3\n";
    std::fs::write(&file, plan.replace("1,3\n", "1,2\n"))?;
    assert_eq!(stream.alloc_plan(&file).unwrap_err().kind(), ErrorKind::File);

    std::fs::write(&file, plan)?;
    let (first, block) = (stream.alloc(1)?, stream.alloc_plan(&file)?);
    let (mut x, mut y, mut bytes) = (block.view("x")?, block.view("y")?, [0; 3]);
    assert_eq!((x.as_ptr() as usize % 65536, y.as_ptr() as usize - x.as_ptr() as usize), (0, 3));
    drop((first, block));

    x.upload(0, &[1, 2, 3])?;
    y.upload(0, &[10, 20, 30])?;
    assert!(x.upload(1, &[0; 3]).is_err());
    y.reduce(Op::Sum, Type::U8, &x)?;
    x.free()?;
    assert_eq!(y.pin()?.as_ptr(), y.as_ptr());
    y.download(0, &mut bytes)?;
    assert_eq!((bytes, vramp::stats()?.live_bytes), ([11, 22, 33], 6));
    drop(y);
    assert_eq!(vramp::stats()?.live_bytes, 0);
    Ok(())
}
