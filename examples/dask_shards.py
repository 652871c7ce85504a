"""Apply a saved aligner or translator to the shards of a corpus on a Dask cluster.

    pip install "dask[distributed]"
    python examples/dask_shards.py MODEL OUTPUT_DIRECTORY shard-*.txt [--scheduler ADDRESS]

Each shard is an input of `heedful run`, and gets an output file of the same name. The outputs
equal those of one process, because a line's result does not depend on its batch. An output appears
only when it is complete, and its shard is then skipped, so an interrupted job can be run again.
Every worker needs heedful, and the paths on a shared file system. Without `--scheduler`, the
cluster is local.
"""

import argparse
import subprocess
import sys
from pathlib import Path

from distributed import Client, as_completed


def process_shard(model_directory: Path, input_path: Path, output_path: Path) -> Path:
    """Run one shard in a process of its own, which returns its memory when it ends."""
    command = [sys.executable, "-m", "heedful", "run", model_directory, input_path]
    process = subprocess.run([*command, "-o", output_path], capture_output=True, check=False)
    if process.returncode:
        raise RuntimeError(f"{input_path}: {process.stderr.decode(errors='replace')}")
    return output_path


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("model_directory", type=Path)
    parser.add_argument("output_directory", type=Path)
    parser.add_argument("shards", type=Path, nargs="+")
    parser.add_argument("--scheduler", help="the address of a running Dask scheduler")
    parser.add_argument("--workers", type=int, default=2, help="the size of a local cluster")
    args = parser.parse_args()
    if len({shard.name for shard in args.shards}) < len(args.shards):
        parser.error("the shards must have different file names")
    args.output_directory.mkdir(parents=True, exist_ok=True)
    output_paths = {shard: args.output_directory / shard.name for shard in args.shards}

    if args.scheduler:
        client = Client(args.scheduler)
    else:
        client = Client(
            n_workers=args.workers, threads_per_worker=1, host="127.0.0.1", dashboard_address=None
        )
    with client:
        futures = [
            client.submit(
                process_shard,
                args.model_directory.resolve(),
                shard.resolve(),
                output_path.resolve(),
            )
            for shard, output_path in output_paths.items()
            if not output_path.exists()
        ]
        for future in as_completed(futures):
            print(future.result())


if __name__ == "__main__":
    main()
