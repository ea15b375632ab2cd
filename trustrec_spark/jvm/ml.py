"""What the estimators borrow from the inside of `pyspark.ml`."""

from typing import Any

from pyspark.ml.recommendation import _ALSModelParams as AlsModelParams
from pyspark.ml.recommendation import _ALSParams as AlsParams

__all__ = ["AlsModelParams", "AlsParams", "check_parameters", "clear_on_server"]


def check_parameters(estimator: Any) -> None:
    """Have the JVM check the values of one of MLlib's own estimators, which it does on fitting."""
    estimator._transfer_params_to_java()


def clear_on_server(path: str, overwrite: bool) -> None:
    """Have a Spark Connect server delete a saved model, or refuse if that was not asked for."""
    from pyspark.ml.connect.readwrite import RemoteMLWriter  # it needs gRPC

    RemoteMLWriter.handleOverwrite(path, overwrite)
