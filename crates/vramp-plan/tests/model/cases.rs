//! Schedules that once went wrong, written out so that they outlive any change to the random program.

use vramp_plan::order::StreamId;
use vramp_plan::pager::{Geometry, Step};

use crate::program::Thread;
use crate::streams::Access;
use crate::world::{Setup, World};

const PAGE: u64 = 4096;
const STREAM: Option<StreamId> = Some(StreamId(0));

fn world(vram_frames: u32, host_frames: u32) -> World {
    let mut rng = fastrand::Rng::with_seed(0);
    let geometry = Geometry { page_bytes: PAGE, vram_frames, host_frames, disk_frames: 0 };
    World::new(Setup { geometry, streams: 1, threads: 2, is_hashing: true, ..Setup::random(&mut rng) }, rng)
}

/// Takes a thread to the end of what it began, while no kernel runs.
fn finish(world: &mut World, thread: usize) {
    world.run_all_steps();
    while !matches!(world.threads[thread], Thread::Idle) {
        world.run_thread(thread);
        assert_eq!(world.threads[thread].request(), None, "it still waits");
    }
}

fn allocate(world: &mut World, bytes: u64) -> usize {
    let buffer = world.buffers.len();
    world.threads[0] = world.allocate(bytes, 1, STREAM);
    finish(world, 0);
    assert!(world.buffers[buffer].is_known);
    buffer
}

fn begin_write(world: &mut World, buffer: usize) {
    world.threads[0] = world.claim(STREAM, vec![world.whole(buffer, true)], Vec::new());
}

/// Buffers that have been written in turn. With their padding, each takes `room` bytes.
fn written<const N: usize>(world: &mut World, room: [u64; N]) -> [usize; N] {
    room.map(|room| {
        let buffer = allocate(world, room - 1);
        begin_write(world, buffer);
        finish(world, 0);
        world.run_all_work();
        buffer
    })
}

fn free_behind_a_missed_read(world: &mut World, buffer: usize) {
    let missed = Access { named: false, ..world.whole(buffer, false) };
    world.threads[0] = world.claim(STREAM, vec![missed], Vec::new());
    finish(world, 0);
    world.free(buffer, STREAM);
}

#[test]
fn a_buffer_of_exactly_the_budget_fits() {
    let world = &mut world(2, 0);
    allocate(world, 2 * PAGE);
    assert_eq!(world.pager.room(), 0);
}

#[test]
fn a_page_that_loses_its_pin_becomes_a_victim() {
    let world = &mut world(2, 8);
    let [wanted, first, _, second] = written(world, [PAGE, PAGE / 2, PAGE / 2, PAGE]);
    let pin = |world: &mut World, buffer| world.claim(None, vec![world.whole(buffer, false)], Vec::new());
    world.threads[0] = pin(world, second);
    finish(world, 0);
    world.threads[1] = pin(world, first);
    begin_write(world, wanted);
    finish(world, 1);
    world.run_all_steps();
    world.free(first, STREAM);
    finish(world, 0);
    assert_eq!(world.pager.counters().launches_from_host, 0);
}

#[test]
fn a_missed_pointer_reads_a_freed_buffer_whose_neighbour_is_fetched() {
    let world = &mut world(2, 8);
    let [freed, neighbour, ..] = written(world, [PAGE / 2, PAGE / 2, PAGE, PAGE]);
    free_behind_a_missed_read(world, freed);
    begin_write(world, neighbour);
    finish(world, 0);
    world.run_all_work();
    assert_eq!(world.seen["a missed read"], 1);
}

#[test]
fn a_missed_pointer_to_a_dropped_page_faults_though_a_new_buffer_would_fit_there() {
    let world = &mut world(2, 8);
    let [freed, ..] = written(world, [PAGE; 3]);
    free_behind_a_missed_read(world, freed);
    written(world, [PAGE]);
    assert_eq!(world.seen["a fault"], 1);
}

#[test]
fn a_job_that_fits_waits_for_a_frame_that_is_being_destroyed() {
    let world = &mut world(2, 8);
    let [_, freed] = written(world, [PAGE; 2]);
    world.free(freed, STREAM);
    world.pager.trim(0);
    while !matches!(world.steps[..], [(Step::Destroy(_), _)]) {
        world.advance_step(0);
        world.advance_step(0);
        assert!(world.begin_step());
    }
    world.threads[0] = world.allocate(PAGE - 1, 1, STREAM);
    assert!(!world.begin_step());
    finish(world, 0);
}

#[test]
fn a_false_hit_does_not_hold_up_the_next_buffer_at_its_address() {
    let world = &mut world(8, 0);
    let [freed, _] = written(world, [PAGE; 2]);
    world.threads[1] = world.claim(STREAM, Vec::new(), vec![freed]);
    world.free(freed, STREAM);
    // This takes the dead page's frame, and leaves its mapping stale.
    allocate(world, 2 * PAGE - 1);
    world.threads[0] = world.allocate(PAGE - 1, 1, STREAM);
    assert_eq!(world.buffers[3].range, world.buffers[freed].range);
    world.run_thread(1);
    world.run_thread(1);
    finish(world, 0);
}

#[test]
fn an_allocation_that_is_tried_again_gets_its_frames() {
    let world = &mut world(8, 0);
    world.threads[0] = world.allocate(PAGE, 1, STREAM);
    world.cancel(0);
    allocate(world, PAGE);
    assert_eq!(world.pager.counters().held.now, PAGE);
}

#[test]
fn an_eviction_that_is_called_off_leaves_the_spare_host_frame_usable() {
    let world = &mut world(2, 2);
    let [wanted, victim, _] = written(world, [PAGE; 3]);
    begin_write(world, wanted);
    while world.pager.counters().bytes_out < 2 * PAGE {
        assert!(world.begin_step());
        world.advance_step(0);
        world.advance_step(0);
    }
    world.cancel(0);
    begin_write(world, victim);
    world.cancel(0);
    begin_write(world, wanted);
    finish(world, 0);
}
