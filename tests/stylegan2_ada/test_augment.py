import pytest
import torch

from stylegan2_ada.augment import _warp, adapt_probability, augment

GROUPS = ("blit", "geometry", "colour")


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def changed(images, p, groups):
    return (
        ((augment(images, p, groups) - images).abs().flatten(1).amax(dim=1) > 1e-4).float().mean()
    )


@pytest.mark.parametrize("channels", [1, 3])
@pytest.mark.parametrize("group", GROUPS)
def test_p_decides_how_many_images_change(group, channels):
    images = torch.randn(300, channels, 16, 16)
    assert changed(images, 0, [group]) == 0
    assert 0.05 < changed(images, 0.05, [group]) < 0.3
    assert changed(images, 1, [group]) > 0.98


def test_blits_only_move_pixels_and_reach_all_eight_orientations():
    image = torch.arange(9.0).reshape(1, 1, 3, 3)  # too small to be shifted
    results = augment(image.repeat(200, 1, 1, 1), 1, ["blit"])
    turns = [side.rot90(n, (2, 3)) for side in (image, image.flip(3)) for n in range(4)]
    assert {str(r.flatten().tolist()) for r in results} == {
        str(t.flatten().tolist()) for t in turns
    }


def test_the_warp_neither_drifts_nor_blurs():
    y, x = torch.meshgrid(torch.arange(32.0), torch.arange(32.0), indexing="ij")
    image = (torch.sin(0.9 * x) * torch.cos(0.5 * y))[None, None]
    shifted = _warp(image, torch.tensor([[[1.0, 0], [0, 1], [2.5, -1]]]))
    expected = torch.sin(0.9 * (x + 2.5)) * torch.cos(0.5 * (y - 1))
    torch.testing.assert_close(shifted[0, 0, 8:24, 8:24], expected[8:24, 8:24], atol=0.05, rtol=0)
    turned = _warp(image, torch.tensor([[[0.0, 1], [-1, 0], [0, 0]]]))
    torch.testing.assert_close(turned, image.rot90(1, (2, 3)), atol=0.12, rtol=0)


def test_colour_changes_keep_grey_grey():
    grey = augment(torch.randn(20, 1, 4, 4).repeat(1, 3, 1, 1), 1, ["colour"])
    torch.testing.assert_close(grey[:, 0], grey[:, 2])


def test_the_whole_pipeline_has_second_derivatives():
    def run(images):
        torch.manual_seed(1)
        return augment(images, 0.9, GROUPS) ** 2

    images = torch.randn(2, 3, 6, 6, dtype=torch.float64, requires_grad=True)
    assert torch.autograd.gradcheck(run, images, fast_mode=True)
    assert torch.autograd.gradgradcheck(run, images, fast_mode=True)


def test_p_follows_overfitting_within_its_bounds():
    def step(p, sign):
        return adapt_probability(p, sign, seen=128, target=0.6, span=1280)

    assert [step(0.5, 0.7), step(0.5, 0.5), step(0, 0), step(1, 1)] == [0.6, 0.4, 0, 1]
