import numpy as np

from unhaze import golden
from unhaze_hls import build
from unhaze_hls.system import FRONT
from unhaze_sim.benches.runner import run_bench


def test_stitched_tem_is_exact_and_keeps_finns_pace(tem, goal, photos, tmp_path, monkeypatch):
    monkeypatch.setenv("MAKEFLAGS", "OPT_FAST=-O0 OPT_GLOBAL=-O0")  # optimising costs more than it saves
    frames = photos((16, 40))
    maps = np.stack([golden.run(tem, frame.transpose(2, 0, 1)).transpose(1, 2, 0) for frame in frames])
    assert len(np.unique(maps)) > 50

    folder = build.cached_front(tem, goal(frames.shape[1:3]))
    front, case = build.Front.read(folder), tmp_path / "case.npz"
    np.savez(case, frames=frames, maps=maps, estimate=front.cycles, frame_cycles=front.frame_cycles)
    design = build.joined([folder / name for name in front.files])
    run_bench(design, FRONT, "unhaze_sim.benches.dataflow", tmp_path, CASE=str(case))
