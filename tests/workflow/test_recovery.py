"""Damaged results, force flags, awkward directories, and what an auditor sees of a finished run."""

import json
import re
import shlex
import shutil
import sys

from helpers import ROOT, count_jobs_by_rule, run_command, write_clinic_dataset, write_file


def list_dag_nodes(dot):
    return sorted(re.findall(r'^\s*\d+\[label = "([^"]*)".*style="([^"]*)"', dot, re.MULTILINE))


def test_damaged_results_are_reported_and_rebuilt_and_edits_are_kept(project):
    study = project.directory / "results/studies/s"
    (head,) = study.glob("model/head*")
    original_head = head.read_bytes()
    head.unlink()
    write_file(study / "report.html", "My own notes")
    output = project.run()
    for name in (f"model/{head.name} is missing", "report.html was altered"):
        assert f"Note: results/studies/s/{name}" in output
    assert "fit" not in count_jobs_by_rule(output)
    assert head.read_bytes() == original_head
    assert "</html>" in (study / "report.html").read_text()
    (copy,) = project.directory.glob("results/altered/studies/s/report-*.html")
    assert copy.read_text() == "My own notes"


def test_only_the_forced_job_reruns_and_its_command_validates_inputs(project):
    output = project.run("--dry-run", "--printshellcmds", "--forcerun", "manifest")
    commands = [shlex.split(line) for line in re.findall(r"Shell command: (.*run_step.*)", output)]
    assert max(len(" ".join(command[2:])) for command in commands) < 300
    jobs = [json.loads((project.directory / command[2]).read_text()) for command in commands]
    assert [job["call"]["rule"] for job in jobs if not job["reuse"]] == ["manifest"]

    (cohort_command,) = (command for command in commands if "/cohort-" in command[2])
    run_command(cohort_command, project.directory)
    (manifest,) = project.directory.glob("results/datasets/d/versions/*/manifest.csv")
    write_file(manifest, "".join(manifest.read_text().splitlines(keepends=True)[:20]))
    message = run_command(cohort_command, project.directory, check=False)
    assert f"{manifest.relative_to(project.directory)} does not match the checksum" in message


def test_graph_shows_the_jobs_that_ran_with_a_profile_and_without_the_photographs(project):
    nodes = list_dag_nodes(project.run("--dag", "dot"))
    assert {style for _, style in nodes} == {"rounded,dashed"}  # Nothing is pending.
    profile = project.directory / "code/profiles/slurm"
    assert list_dag_nodes(project.run("--dag", "dot", "--profile", profile, cores=None)) == nodes
    for name in ("data", "weights"):
        shutil.rmtree(project.directory / name)
    assert list_dag_nodes(project.run("--dag", "dot")) == nodes
    assert "does not exist" in project.run(check=False)


def test_dry_run_without_the_profile_shows_the_jobs_of_the_cluster(project):
    (path,) = project.directory.glob("results/.plans/*.json")
    hardware = {"is_cluster": True, "has_gpus": True, "has_bf16": False}
    write_file(path, json.dumps(json.loads(path.read_text()) | {"hardware": hardware}))
    output = project.run("--dry-run")
    assert "as they last ran, on a cluster" in output
    assert re.search(r"backbone=\S+-mixed-", output)


def test_stored_graph_connects_the_labels_to_the_model(project):
    dot = (project.directory / "results/studies/s/dag.dot").read_text()
    rules = dict(re.findall(r'(\d+) \[label="(\w+)', dot))
    edges = {(rules[parent], rules[child]) for parent, child in re.findall(r"(\d+) -> (\d+)", dot)}
    assert {("listing", "crop"), ("features", "fit"), ("statistics", "model")} <= edges
    assert ("weights", "publish_splits") not in edges
    readers = re.findall(r'"file data" -> (\d+)', dot)
    assert {rules[index] for index in readers} == {"listing", "crop"}
    assert str(project.directory) not in dot


def test_run_tolerates_braces_a_shadowing_module_and_a_read_only_home(tmp_path):
    config = {"datasets": {"d": write_clinic_dataset(tmp_path / "site {a}", patients=2)}}
    write_file(tmp_path / "config.yaml", json.dumps(config))
    for name in ("statistics", "csv"):
        write_file(tmp_path / f"{name}.py", f"raise SystemExit('{name}.py was executed')")
    home = write_file(tmp_path / "home", "Not even root can write under a file.")
    environment = {"HOME": str(home), "XDG_CACHE_HOME": f"{home}/.cache"}
    command = [sys.executable, "-m", "fundusflow", "run", "results/datasets/d/listing.csv"]
    run_command(command, tmp_path, PYTHONPATH=f"{ROOT}/workflow/scripts", **environment)
    source = json.loads((tmp_path / "results/datasets/d/source.json").read_text())
    assert source["root"] == "site {a}"
