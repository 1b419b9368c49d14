"""`stereo ros`."""

from dataclasses import fields
from importlib.util import find_spec

import click

from stereo.errors import DependencyError
from stereo.ros.parameters import Parameters

_QOS = "qos_overrides.*", "A topic's history, depth, reliability or durability, as for any node."


class _RosCommand(click.Command):
    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for is_fixed, title in enumerate(["Parameters", "Parameters that are fixed once it runs"]):
            rows = [
                (f"{each.name}:={str(each.default).lower()}", each.metadata["description"])
                for each in fields(Parameters)
                if each.metadata["read_only"] == is_fixed
            ]
            with formatter.section(title):
                formatter.write_dl(rows + [_QOS] * is_fixed, col_max=24)
        super().format_options(ctx, formatter)


@click.command("ros", cls=_RosCommand, context_settings={"ignore_unknown_options": True})
@click.argument("ros_args", nargs=-1, type=click.UNPROCESSED)
def command(ros_args: tuple[str, ...]) -> None:
    """Run a ROS 2 node that stands in for stereo_image_proc.

    Source the setup.bash of your ROS first. Under left/ and right/, the node `stereo` takes
    camera_info, and image_rect or else image_raw. A left/image_rect_color colours the cloud. It
    matches the newest pair, and publishes those of these topics that have a subscriber, with the
    left image's stamp and frame. Faults of the camera go to the log and to /diagnostics.

    \b
    Topics:
      depth              sensor_msgs/Image, 32FC1 in metres; NaN is invalid,
                         and -inf too near for the range
      depth_uncertainty  sensor_msgs/Image, 32FC1: one standard deviation
      confidence         sensor_msgs/Image, 32FC1 from 0 to 1
      disparity          stereo_msgs/DisparityImage
      points2            sensor_msgs/PointCloud2, with x, y, z and rgb
      image_rect         sensor_msgs/Image, the rectified left view
      camera_info        sensor_msgs/CameraInfo, of that view and all maps

    \b
    Examples:
      stereo ros
      stereo ros --ros-args -r __ns:=/camera -p min_depth:=0.3 -p approximate_sync:=true
      stereo ros --ros-args -r left/image_rect:=/cam0/image -r right/image_rect:=/cam1/image
    """
    if ros_args and ros_args[0] != "--ros-args":
        raise click.UsageError("Give parameters as ROS does, as in --ros-args -p method:=census.")
    if missing := [name for name in ("rclpy", "sensor_msgs", "stereo_msgs") if not find_spec(name)]:
        raise DependencyError(
            f"Python finds no {missing[0]}. Source the setup.bash of a ROS 2 that has it, and "
            "install stereo for the Python that this ROS uses."
        )
    try:
        from stereo.ros.node import run
    except DependencyError:
        raise
    except ImportError as error:
        raise DependencyError(
            f"ROS cannot be loaded ({str(error).splitlines()[0]}). "
            "Install stereo for the Python that this ROS was built with."
        ) from error
    run(ros_args)
