"""`annotate` from Python: the panel, served by a thread."""

from gen_testing.config.request import ClassifierLike
from gen_testing.utils.paths import PathLike
from gen_testing.validation.panel.server import Panel


def annotate(
    *runs: PathLike,
    host: str = "127.0.0.1",
    port: int = 7860,
    logins: PathLike | None = None,
    validators: int | None = None,
    sample: int | None = None,
    origin: str = "person",
    order: str = "random",
    classifier: ClassifierLike | None = None,
    full_list: bool = False,
) -> Panel:
    """Start the panel in which people judge the candidates, and return at once.

    It serves until it is closed or Python ends, so a script should call `wait()`.

    Args:
        runs: One or more run folders, which mix into one queue.
        host: The address to listen on. Any but a loopback address needs `logins`.
        port: The port; 0 takes any free one.
        logins: A file with one `name,password` a line.
        validators: How many see each image; by default 2, or as before.
        sample: Judge only this many random candidates, spread over the arms. Field photos are
            drawn whether or not they are candidates, which tells the accuracy.
        origin: Who answers: "person", "model" or "simulated". The last is a rehearsal, which
            stores no sample, number of validators or exclusion.
        order: "random", or "score" or "rank" to find faults sooner.
        classifier: For the explorer, if the run's classifier is a program or a live model.
        full_list: With over 30 classes, offer all in a search box, and not a short list.

    Returns:
        A `Panel`, with `url`, `lead_url`, `wait()` and `close()`.

    Example:
        >>> with gen_testing.annotate("runs/mnist", port=0) as panel:
        ...     address = panel.url  # send it to the validators, then call panel.wait()
    """
    panel = Panel(
        runs,
        host=host,
        port=port,
        logins=logins,
        validators=validators,
        sample=sample,
        origin=origin,
        order=order,
        classifier=classifier,
        full_list=full_list,
    )
    panel.start()
    return panel
