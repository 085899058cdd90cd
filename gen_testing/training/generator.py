"""`train generator`: a StyleGAN2-ADA on labelled images."""

import io
from contextlib import closing
from pathlib import Path

from gen_testing.progress import note
from gen_testing.training.job import Job
from gen_testing.training.quality import Quality
from stylegan2_ada import team
from stylegan2_ada.checkpoint import save_with_facts
from stylegan2_ada.files import write_atomically
from stylegan2_ada.pictures import sample_grid
from stylegan2_ada.trainer import Trainer
from stylegan2_ada.transfer import take_over

_SNAPSHOTS = 20


def train_generator(job: Job, out: Path) -> dict[str, object]:
    """Smaller images are padded with black to the next power of two."""
    recipe, dataset, shapes = job.config.train.generator, job.dataset, job.facts.get("shapes")
    _, size, _, channels = dataset.images.shape
    resolution = shapes["generator"]["img_resolution"] if shapes else 1 << (size - 1).bit_length()
    trainer = Trainer(recipe, len(dataset.names), resolution, channels, job.device, shapes)
    if job.start:
        fresh = sorted({name.split(".")[0] for name in take_over(trainer, job.start)} - {"average"})
        note(f"Fine-tuning. Parts of these start afresh: {', '.join(fresh) or 'nothing'}.")
    checkpoint, samples = out / "generator.safetensors", out / "samples"

    def snapshot(quality: Quality) -> dict[str, object]:
        shown = trainer.steps_done * recipe.batch
        described = {"class_names": dataset.names, "image_size": size}
        save_with_facts(trainer.average, checkpoint, data=described)
        grid, picture = samples / f"{shown:09d}.png", io.BytesIO()
        sample_grid(trainer.average).save(picture, "PNG")
        samples.mkdir(exist_ok=True)
        write_atomically(grid, picture.getvalue())
        return {
            "generator": str(checkpoint),
            "samples": str(grid),
            "images_shown": shown,
            "quality": quality.record(trainer.average, shown),
        }

    with job.writing(out):
        quality = None
        if team.rank() == 0:
            quality = Quality(dataset, recipe.steps, job.device, out / "quality.csv")
        every = max(recipe.steps // _SNAPSHOTS, 50)
        with closing(job.run(trainer, recipe.steps, recipe.batch, recipe.seed)) as training:
            for done in training:
                if quality and done % every == 0 and done < recipe.steps:
                    snapshot(quality)
        return snapshot(quality) if quality else {}
