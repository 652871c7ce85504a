"""The tasks `glimpse` and `gaze`, and the visual attention that they use."""

import gzip
import json
import shutil
import struct

import numpy as np
import pytest
import torch
from PIL import Image
from scipy.io import savemat
from sklearn.metrics import roc_auc_score

import heedful
from heedful import HeedfulError, UsageError
from heedful.attention import visual
from heedful.tasks.gaze import metrics
from heedful.tasks.gaze.calibration import GazeCalibration
from heedful.tasks.gaze.data import read_examples
from heedful.tasks.gaze.density import compute_density, find_cells
from heedful.tasks.glimpse.data import find_labeled_examples
from heedful.tasks.glimpse.options import ARCHITECTURES


def save_image(path, color="white", size=(80, 60), image_format="png"):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.new("RGB", size, color).save(path, image_format)
    return path


def test_identity_windows_reproduce_the_image():
    images, center, unit = torch.rand(1, 2, 8, 8), torch.zeros(1, 2), torch.ones(1)
    torch.testing.assert_close(visual.transform(images, torch.eye(2, 3)[None], 8), images)
    torch.testing.assert_close(visual.gaussian_read(images, center, unit, unit / 100, 8), images)
    constant_patch = visual.gaussian_read(0 * images + 3, center + 0.7, unit, unit, 2)
    torch.testing.assert_close(constant_patch, torch.full((1, 2, 2, 2), 3.0))


def test_glimpse_crops_pools_and_pads_with_zeros():
    images, location = torch.rand(1, 2, 8, 8), torch.tensor([[0.5, -0.5]], requires_grad=True)
    patches = visual.glimpse(images, location, 4, 2)
    assert not patches.requires_grad
    torch.testing.assert_close(patches[0, 0], images[0, :, :4, 4:])
    assert patches[0, 1, 0, 1, 0] == pytest.approx(images[0, 0, :2, 2:4].mean())
    assert not patches[0, 1, :, 0].any()


def test_default_classifier_learns_shapes(train_model, get_sample, run_cli):
    model_directory, paths = train_model("glimpse"), get_sample("glimpse").test_inputs
    lines = run_cli("run", model_directory, *paths, "--show", "--svg", "a.svg").lines
    assert [line.split("\t")[1] for line in lines] == ["triangle", "square", "ring"]
    result = run_cli("run", model_directory, "--json", stdin=paths[2].read_bytes())
    assert json.loads(result.out)["output"] == "ring"
    with pytest.raises(UsageError, match="image must be a path"):
        heedful.load(model_directory)(3)


@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_each_architecture_learns_from_idx_files(architecture, run_cli, write_file):
    labels = np.arange(200, dtype=np.uint8) % 2
    images = np.random.default_rng(0).integers(60, size=(200, 16, 16), dtype=np.uint8)
    images[labels == 1, :, ::4] = 255
    image_header, label_header = (
        struct.pack(">4I", 0x803, 200, 16, 16),
        struct.pack(">2I", 0x801, 200),
    )
    paths = (
        write_file("images-idx3.gz", gzip.compress(image_header + images.tobytes())),
        write_file("labels-idx1", label_header + labels.tobytes()),
    )
    options = "--arch", architecture, "--steps", 90, "--size", 8, "--out", "model"
    assert run_cli("train", "glimpse", *paths, *options).code == 0
    assert json.loads(run_cli("eval", "model", *paths, "--json").out)["accuracy"] > 90
    model = heedful.load("model")
    assert model(images[0]).score == pytest.approx(model(list(images))[0].score, abs=1e-5)
    step_counts = {"conv": 0, "pooled": 0, "recurrent": 6, "random": 6}
    assert len(model(images[0]).attention.outputs) == step_counts.get(architecture, 1)


def test_class_directories_give_every_image_and_count_other_files(tmp_path, caplog):
    save_image(tmp_path / "car/license_plate_1.jpg", image_format="jpeg")
    save_image(tmp_path / "car/side.JFIF", image_format="jpeg")
    save_image(tmp_path / "van/front.webp", image_format="webp")
    save_image(tmp_path / "van/rear.gif", image_format="gif")
    examples = find_labeled_examples([tmp_path])
    assert [example.label for example in examples] == ["car", "car", "van"]
    assert "skipped 1 file: 1 with the extension .gif" in caplog.text


def test_glimpse_resume_refuses_relabeled_images(tmp_path):
    for path, color in ("a/1.png", "red"), ("a/2.png", "green"), ("b/3.png", "blue"):
        save_image(tmp_path / "images" / path, color, (16, 16))
    heedful.train("glimpse", tmp_path / "images", out=tmp_path / "model", steps=1)
    (tmp_path / "images/a/2.png").rename(tmp_path / "images/b/2.png")  # the order is unchanged
    with pytest.raises(HeedfulError, match="data"):
        heedful.train("glimpse", tmp_path / "images", out=tmp_path / "model", steps=2, resume=True)


def test_saliency_metrics_match_independent_implementations():
    rng = np.random.default_rng(0)
    points, negative_points = rng.random((2, 600, 2))
    reference = compute_density(points, (60, 80), 0.005)
    saliency = reference + rng.random(reference.shape) * reference.mean()
    assert metrics.compute_similarity(reference, reference) == pytest.approx(1)
    correlation = np.corrcoef(saliency.ravel(), reference.ravel())[0, 1]
    assert metrics.compute_correlation(saliency, reference) == pytest.approx(correlation)

    fixated_cells, is_fixated = find_cells(points, saliency.shape), np.zeros(saliency.shape)
    is_fixated[fixated_cells] = 1
    nss = (saliency[fixated_cells].mean() - saliency.mean()) / saliency.std()
    assert metrics.compute_nss(3 * saliency + 1, points) == pytest.approx(nss)
    auc = roc_auc_score(is_fixated.ravel(), saliency.ravel())
    assert metrics.compute_auc_judd(saliency, points) == pytest.approx(auc, abs=0.005)
    scores = np.r_[saliency[fixated_cells], saliency[find_cells(negative_points, saliency.shape)]]
    auc = roc_auc_score(np.arange(1200) < 600, scores)
    assert metrics.compute_shuffled_auc(saliency, points, negative_points) == pytest.approx(auc)


def test_constant_map_scores_chance_and_density_peaks_at_its_point():
    points = np.array([[0.95, 0.15]])
    assert metrics.compute_auc_judd(np.ones((4, 4)), points) == 0.5
    assert metrics.compute_nss(np.ones((4, 4)), points) == 0
    assert np.unravel_index(compute_density(points, (10, 30)).argmax(), (10, 30)) == (1, 28)


def test_calibration_recovers_a_simulated_distortion():
    rng, calibration = np.random.default_rng(0), GazeCalibration()
    for salient_points in rng.uniform(0.15, 0.85, (40, 5, 2)):
        true_points = salient_points[:3] + rng.normal(0, [0.03, 0.04], (3, 2))
        distorted_points = 0.5 + [0.85, 1.15] * (true_points - 0.5) + [0.08, -0.05]
        saliency = compute_density(salient_points, (48, 64))
        calibration.refine_gaze(saliency, distorted_points + rng.normal(0, 0.03, (3, 2)))
    assert abs(calibration.correct_points(distorted_points) - true_points).mean() < 0.015


def test_spectral_saliency_beats_the_center_prior(train_model, get_sample):
    center_nss, spectral_nss = (
        heedful.load(train_model("gaze", arch=architecture)).evaluate(*get_sample("gaze").data).nss
        for architecture in ("centre", "spectral")
    )
    assert spectral_nss > center_nss + 1


def test_readout_refines_gaze_resumes_and_pins_its_encoder(
    get_sample, run_cli, encoder_directories, tmp_path
):
    image_directory, fixation_path = get_sample("gaze").data
    paths = image_directory / "0.png", fixation_path
    shutil.copytree(encoder_directories[1], tmp_path / "encoder")
    arguments = "train", "gaze", *paths, "--encoder", "encoder", "--out", "model"
    assert run_cli(*arguments, "--steps", 1).code == 0
    assert run_cli(*arguments, "--steps", 2, "--resume").code == 0

    lines = run_cli("run", "model", paths[0], "--gaze", fixation_path, "--maps", "maps").lines
    assert [line.split("\t")[1] for line in lines] == ["0", "1", "2"]
    assert Image.open(tmp_path / "maps/0.2.map.png").size == (48, 48)
    results = heedful.load("model").refine(*paths)
    assert [[result.viewer, *result.output.split()] for result in results] == [
        line.split("\t")[1:] for line in lines
    ]

    (tmp_path / "encoder/preprocessor_config.json").write_text("{}")
    assert "files have changed since training" in run_cli("run", "model", paths[0]).err


def test_gaze_resume_refuses_a_replaced_image(write_file, tmp_path):
    paths = save_image(tmp_path / "a.png"), write_file("a.csv", ["a,1,20,15"])
    options = {"out": tmp_path / "model", "arch": "spectral"}
    heedful.train("gaze", *paths, steps=1, **options)
    save_image(tmp_path / "a.png", "black")
    with pytest.raises(HeedfulError, match="data"):
        heedful.train("gaze", *paths, steps=2, resume=True, **options)


@pytest.mark.parametrize(("extension", "image_format"), [("JPG", "jpeg"), ("webp", "webp")])
def test_fixations_are_read_from_each_format(extension, image_format, write_file, tmp_path):
    image_path = save_image(tmp_path / f"Café.{extension}", image_format=image_format)
    rows = ["Y;X;Subject;File", f"15;20,0;1;C:\\pics\\cafe\u0301.{extension}", ";;1;café"]
    subject = {"fix_x": [200.5], "fix_y": [150.5]}
    entry = {"img": "café.jpg", "subjects": np.array([subject, subject], object)}
    entries = np.array([entry, entry | {"img": "other.jpg"}], object)
    savemat(tmp_path / "a.mat", {"fixations": entries})
    for fixation_path in write_file("a.csv", rows), tmp_path / "a.mat":
        [example] = read_examples([image_path, fixation_path])
        assert example.fixations["1"].tolist() == [[0.25, 0.25]]
    with pytest.raises(HeedfulError, match="own pixels"):
        read_examples([image_path, write_file("b.csv", ["café,1,500,400"])])


def test_comma_is_decimal_only_if_the_table_shows_it(write_file, tmp_path):
    image_path, rows = save_image(tmp_path / "a.png"), ["image;viewer;x;y", "a;1;20,000;15"]
    with pytest.raises(HeedfulError, match=r"a\.csv:2: the comma in '20,000' is ambiguous"):
        read_examples([image_path, write_file("a.csv", rows)])
    [example] = read_examples([image_path, write_file("b.csv", [*rows, "a;1;40;7,5"])])
    assert example.fixations["1"].tolist() == [[0.25, 0.25], [0.5, 0.125]]
