"""`train generator`: a StyleGAN2-ADA on labelled images."""

import io
from contextlib import closing
from pathlib import Path

from gen_testing.errors import writing_to
from gen_testing.locking import exclusive
from gen_testing.training.job import Job
from stylegan2_ada.checkpoint import save_generator
from stylegan2_ada.files import write_atomically
from stylegan2_ada.pictures import sample_grid
from stylegan2_ada.trainer import Trainer

_SNAPSHOTS = 20


def train_generator(job: Job, out: Path) -> dict[str, object]:
    """Smaller images are padded with black to the next power of two."""
    recipe, dataset = job.config.train.generator, job.dataset
    _, size, _, channels = dataset.images.shape
    resolution = 1 << (size - 1).bit_length()
    trainer = Trainer(recipe, len(dataset.class_counts), resolution, channels, job.device)
    checkpoint, samples = out / "generator.safetensors", out / "samples"

    def snapshot() -> Path:
        save_generator(trainer.average, checkpoint)
        grid, picture = samples / f"{trainer.steps_done * recipe.batch:09d}.png", io.BytesIO()
        sample_grid(trainer.average).save(picture, "PNG")
        write_atomically(grid, picture.getvalue())
        return grid

    with exclusive(out, "train"), writing_to(out):
        samples.mkdir(exist_ok=True)
        every = max(recipe.steps // _SNAPSHOTS, 50)
        with closing(job.run(trainer, recipe.steps, recipe.batch, recipe.seed)) as training:
            for done in training:
                if done % every == 0:
                    snapshot()
        grid = snapshot()
    return {
        "generator": str(checkpoint),
        "samples": str(grid),
        "images_shown": trainer.steps_done * recipe.batch,
    }
