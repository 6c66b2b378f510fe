"""Run one job: check its inputs, call its step, move the outputs into place, and record it."""

import logging
import sys
import time
from contextlib import ExitStack
from importlib import import_module
from pathlib import Path
from typing import Any

from pydantic import validate_call

from fundusflow.common.errors import TransientError, UserError
from fundusflow.common.files import hash_json, remove_path, write_atomically
from fundusflow.common.layout import RESULTS
from fundusflow.common.machine import describe_machine
from fundusflow.common.memory import get_peak_memory_mb
from fundusflow.jobs.arguments import bind_arguments
from fundusflow.jobs.code_hash import CodeHasher
from fundusflow.jobs.driver import exit_with_driver
from fundusflow.jobs.failures import record_failure
from fundusflow.jobs.integrity import check_inputs
from fundusflow.jobs.job_file import JobFile
from fundusflow.jobs.job_records import collect_lineage, get_record_path, write_job_record

_MAX_RECORDED_TEXT_LENGTH = 200

logger = logging.getLogger("fundusflow")


def run_job_file(
    job_file: str, *, threads: int, memory_mb: int, gpu_count: int, log_file: str | None
) -> int:
    """Run the job in `job_file`, record why it failed if it does, and return the exit status."""
    exit_with_driver()
    logging.basicConfig(filename=log_file, filemode="w", format="%(asctime)s %(message)s")
    logging.captureWarnings(capture=True)
    logger.setLevel(logging.INFO)
    job = JobFile.model_validate_json(Path(job_file).read_bytes())
    job_key = log_file or job_file
    try:
        run_job(job, threads=threads, memory_mb=memory_mb, gpu_count=gpu_count)
    except (UserError, TransientError) as error:
        logger.error("%s", error)
        print(f"\nfundusflow: {error}\n", file=sys.stderr)
        record_failure(job_key, str(error), is_bad_input=isinstance(error, UserError))
        return 1
    except Exception as error:
        logger.exception("The step failed")
        record_failure(
            job_key, f"{job.call.rule} failed; the traceback is in {log_file}. {error!r}"
        )
        raise
    return 0


def run_job(job: JobFile, *, threads: int = 1, memory_mb: int = 0, gpu_count: int = 0) -> None:
    """Call the job's step on temporary outputs, rename them on success, and write the record."""
    start_time = time.monotonic()
    call = job.call
    outputs = {name: Path(path) for name, path in job.outputs.items()}
    remove_path(get_record_path(next(iter(outputs.values()))))
    for path in map(Path, job.obsolete_outputs):
        remove_path(path)
        remove_path(get_record_path(path))
    code = CodeHasher().compute_version(call.code_roots)
    if code.hash != call.code_hash:
        raise UserError(
            f"The code of the rule {call.rule} changed after this run began. Run again."
        )
    input_paths = [Path(path) for path in job.input_paths]
    result_inputs = [path for path in input_paths if path.is_relative_to(RESULTS)]
    check_inputs(result_inputs)

    logger.info("%s: threads=%d memory_mb=%d gpus=%d", call.step, threads, memory_mb, gpu_count)
    module_name, _, function_name = call.step.partition(":")
    step = getattr(import_module(module_name), function_name)
    context = {
        **call.context,
        "threads": threads,
        "memory_mb": memory_mb,
        "gpu_allotted": gpu_count > 0,
        "reuse": job.reuse,
        "input_paths": result_inputs,
        "code_hash": hash_json([code.hash, code.libraries]),
    }
    with ExitStack() as stack:
        temporary_outputs = {
            name: stack.enter_context(write_atomically(path)) for name, path in outputs.items()
        }
        arguments = bind_arguments(
            step,
            inputs=job.inputs,
            settings=call.settings,
            outputs=temporary_outputs,
            context=context,
        )
        notes = validate_call(step)(**arguments) or {}

    user_file_names = {path.name or "." for path in set(input_paths) - set(result_inputs)}
    record = {
        "rule": call.rule,
        "step": call.step,
        "settings": _redact_setting(call.settings),
        # Reports show the records, so a file of the user's is recorded without its directory.
        "inputs": [*map(Path.as_posix, result_inputs), *sorted(user_file_names)],
        "code": code.hash,
        "packages": code.libraries,
        "seconds": round(time.monotonic() - start_time, 2),
        "threads": threads,
        "peak_mb": get_peak_memory_mb(),
        "requested_mb": memory_mb,
        "machine": describe_machine(),
        "notes": notes,
    }
    write_job_record(record, list(outputs.values()), collect_lineage(result_inputs))
    logger.info("Done %s", notes)


def _redact_setting(value: Any) -> Any:
    """Return `value` without the directories of absolute paths, and without long texts."""
    if isinstance(value, dict):
        return {key: _redact_setting(child) for key, child in value.items()}
    if isinstance(value, list):
        return [_redact_setting(child) for child in value]
    if isinstance(value, str) and ("\n" in value or len(value) > _MAX_RECORDED_TEXT_LENGTH):
        return f"(a text of {len(value):,} characters)"
    if isinstance(value, str) and value.startswith(("/", "~")):
        return Path(value).name
    return value
