from pathlib import Path

from setuptools import find_packages, setup

setup(
    name="clinmlm",
    version="0.1.0",
    description="Turns a hospital's clinical notes into a better clinical encoder",
    long_description=Path(__file__).with_name("README.md").read_text(encoding="utf-8"),
    long_description_content_type="text/markdown",
    license="Apache-2.0",
    python_requires=">=3.11",
    packages=find_packages(include=["clinmlm*"]),
    package_data={"": ["*.yaml", "*.json", "*.jsonl", "*.tsv", "*.txt", "py.typed"]},
    entry_points={"console_scripts": ["clinmlm = clinmlm.cli:main"]},
    install_requires=[
        "ahocorasick_rs>=1.0.3,<2",
        "apache-beam>=2.78,<2.79",
        "deepspeed>=0.20.3,<0.21",
        "filelock>=3.20,<5",
        "numba>=0.68,<0.69",
        "numpy>=2.4,<3",
        "psutil>=7,<8",
        "pyarrow>=25,<26",
        "pyyaml>=6,<7",
        "scikit-learn>=1.9,<2",
        "simple-parsing>=0.1.9,<0.2",
        "tensorboard>=2.20,<3",
        "tokenizers>=0.23.2,<0.24",
        "torch>=2.11,<2.17",
        "tqdm>=4.67,<5",
        "transformers>=5.17,<5.28",
        "webdataset>=1.0.2,<2",
    ],
    extras_require={
        "dask": ["apache-beam[dask]"],
        "benchmarks": ["accelerate>=1.15,<2", "datasets>=5.2,<6"],
        "test": [
            "apache-beam[dask]",
            "hypothesis>=6.177,<7",
            "import-linter>=2.18,<3",
            "mypy>=2.5,<2.6",
            "pytest>=9,<10",
            "pytest-xdist>=3.9,<4",
            "ruff>=0.17.8,<0.18",
            "types-PyYAML",
        ],
    },
)
