"""The panel beside napari's canvas. It keeps four layers: the image, the confidence, the labels and the strokes."""

import sys
import tempfile
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Any

import napari
import numpy as np
from qtpy.QtCore import Qt, QTimer
from qtpy.QtWidgets import QApplication, QFileDialog, QLabel, QLineEdit, QPushButton, QVBoxLayout, QWidget

from gputex.core.errors import InputError, cause_of
from gputex.io.arrays import read_image

from .learning import Learnt, Result, segmented
from .strokes import PaintedImage, open_images, with_saved_strokes

_MILLISECONDS_TO_SAVE = 1000


def _text(words: str = "") -> Any:
    """Return a label that shows any text as it is, since files' names may look like markup."""
    label = QLabel(words)
    label.setTextFormat(Qt.TextFormat.PlainText)
    label.setWordWrap(True)
    return label


class PaintWidget(QWidget):
    def __init__(self, napari_viewer: "napari.Viewer") -> None:
        super().__init__()
        self.viewer = napari_viewer
        self.settings: Mapping[str, Any] = {}
        self.images: list[PaintedImage] = []
        self.index = 0
        self.learnt: Learnt | None = None
        self.model_file: Path | None = None
        self._layers: dict[str, Any] = {}
        self._thread = ThreadPoolExecutor(1)
        self._work: tuple[PaintedImage, Future[Result]] | None = None
        self._is_asked_again = False
        self._model_to_save: Path | None = None

        self.title = _text("Open an image in napari and press Start, or open some files.")
        self.channels = QLineEdit(placeholderText="channels: the luma; or all, 0-6, …")
        self.shares = _text()
        self.message = _text()
        layout = QVBoxLayout(self)
        layout.addWidget(self.title)
        for name, key, action in [
            ("Start with napari's images", None, self.take_layers),
            ("Open images…", None, self._ask_for_images),
            ("Update", "U", self.update_labels),
            ("Next image", "N", lambda: self.show_image(self.index + 1)),
            ("Previous image", "Shift-N", lambda: self.show_image(self.index - 1)),
            ("Save the model…", None, self._ask_for_model_file),
            ("Save the strokes elsewhere…", None, self._ask_for_folder),
        ]:
            button = QPushButton(f"{name}  ({key})" if key else name)
            button.clicked.connect(guarded := self._showing_errors(action))
            layout.addWidget(button)
            if key:
                napari_viewer.bind_key(key, guarded, overwrite=True)
        for widget in (self.channels, self.shares, self.message):
            layout.addWidget(widget)
        layout.addStretch()

        self._polling = QTimer(self, interval=20, timeout=self._showing_errors(self._take_result))
        self._saving = QTimer(
            self, interval=_MILLISECONDS_TO_SAVE, timeout=self._showing_errors(self.save_strokes)
        )
        self._saving.start()
        images = self.images  # the list outlives the panel
        self.destroyed.connect(lambda: rescue(images))
        QApplication.instance().aboutToQuit.connect(lambda: rescue(images))

    def _showing_errors(self, action: Callable[[], object]) -> Callable[..., None]:
        def guarded(*_: object) -> None:
            try:
                action()
            except Exception as error:  # whatever it is, the window and its strokes stay
                self.message.setText(f"Error: {cause_of(error) or type(error).__name__}")

        return guarded

    @property
    def is_busy(self) -> bool:
        return self._work is not None

    def start(self, images: Sequence[PaintedImage], folder: Path) -> None:
        self.save_strokes()
        self.images[:] = images
        self.learnt = None
        self.show_image(0)
        self.message.setText(
            f"Paint a stroke on each class, each with its own label, and press U. Strokes are saved in {folder}."
        )
        if any(image.saved is not None for image in images):
            self.update_labels()

    def take_layers(self) -> None:
        """Start with napari's own images: with their files if all have one, or else as they are shown."""
        layers = [layer for layer in self.viewer.layers if isinstance(layer, napari.layers.Image)]
        if not (layers := [layer for layer in layers if layer not in self._layers.values()]):
            raise InputError("open an image in napari first")
        if all(paths := [layer.source.path for layer in layers]):
            self.start(*open_images(list(dict.fromkeys(paths)), None))
        else:
            folder = Path("strokes").absolute()
            arrays = {f"{layer.name.replace('/', '_')}.tif": np.asarray(layer.data) for layer in layers}
            self.start(with_saved_strokes(dict(arrays), folder), folder)
        for layer in layers:
            layer.visible = False

    def show_image(self, index: int) -> None:
        if not self.images:
            raise InputError("open some images first")
        self.index = index % len(self.images)
        shown = self.images[self.index]
        self.title.setText(f"{shown.name}  ({self.index + 1} of {len(self.images)})")
        brush = self._layers.get("strokes")
        style = (brush.selected_label, brush.brush_size) if brush else (1, 5)
        for layer in self._layers.values():
            if layer in self.viewer.layers:
                self.viewer.layers.remove(layer)
        self._layers.clear()
        self.shares.clear()
        self.message.clear()
        pixels = _for_display(shown.image)
        is_colour = pixels.shape[-1] == 3
        pixels = pixels if is_colour else pixels[..., 0]
        shape = pixels.shape[: pixels.ndim - is_colour]
        shown.strokes = np.zeros(shape, np.uint8) if shown.strokes is None else shown.strokes
        if shown.strokes.shape != shape:
            raise InputError(
                f"the strokes in {shown.file} have the shape {shown.strokes.shape}, and the image {shape}"
            )
        self._layers["image"] = self.viewer.add_image(pixels, name=shown.name, rgb=is_colour)
        self._layers["strokes"] = brush = self.viewer.add_labels(shown.strokes, name="strokes", opacity=1)
        brush.selected_label, brush.brush_size = style
        brush.mode = "paint"
        # The brush changes the array itself, but napari replaces it when a layer is converted.
        brush.events.data.connect(lambda _: setattr(shown, "strokes", np.asarray(brush.data)))
        if self.learnt or self.is_busy:
            self.update_labels()

    def update_labels(self) -> None:
        """Learn and label in the background. If that is under way already, do it again afterwards."""
        if not self.images:
            self.take_layers()
            return
        self._is_asked_again = self.is_busy
        if self.is_busy:
            return
        examples = [
            (own.image, own.strokes.copy())
            for own in self.images
            if own.strokes is not None and own.strokes.any()
        ]
        settings = {**self.settings, "channel": self.channels.text().strip() or self.settings.get("channel")}
        shown = self.images[self.index]
        self._work = shown, self._thread.submit(segmented, shown.image, examples, settings, self.learnt)
        self.message.setText("Learning…")
        self._polling.start()

    def _take_result(self) -> None:
        if not (self._work and self._work[1].done()):
            return
        (image, future), self._work = self._work, None
        self._polling.stop()
        if self._is_asked_again:
            self.learnt = self.learnt if future.exception() else future.result().learnt
            self.update_labels()
            return
        model_file, self._model_to_save = self._model_to_save, None
        result = future.result()
        self.learnt = result.learnt
        self.message.setText(result.note)
        if image is self.images[self.index] and "strokes" in self._layers:
            self._show_result(result)
        if model_file:
            result.learnt.model.save(model_file)
            self.message.setText(f"Wrote {model_file}. gputex segment takes it as its model.")

    def _show_result(self, result: Result) -> None:
        layers = self.viewer.layers
        if self._layers.get("confidence") not in layers:
            self._layers["confidence"] = self.viewer.add_image(
                result.confidence, name="confidence", contrast_limits=(0, 1), colormap="magma", visible=False
            )
        if self._layers.get("labels") not in layers:
            self._layers["labels"] = self.viewer.add_labels(result.labels, name="labels", opacity=0.4)
        self._layers["confidence"].data = result.confidence
        self._layers["labels"].data = result.labels
        self._layers["labels"].editable = False
        if (strokes := self._layers["strokes"]) in layers:
            layers.move(layers.index(strokes), len(layers))
            layers.selection.active = strokes
        lines = [f"label {label}: {100 * share:.1f} %" for label, share in result.shares.items()]
        mean = result.confidence[result.labels > 0].mean()
        self.shares.setText("\n".join([*lines, f"mean confidence: {100 * mean:.0f} %"]))

    def save_strokes(self) -> None:
        """Save whatever has changed. A timer calls this every second."""
        for image in self.images:
            image.save()

    def save_model(self, path: Path) -> None:
        """Save a model of the strokes as they are now, once it is learnt."""
        self._model_to_save = self.model_file = path
        self.update_labels()

    def _ask_for_images(self) -> None:
        if paths := QFileDialog.getOpenFileNames(self, "Images to paint on")[0]:
            self.start(*open_images(paths, None))

    def _ask_for_model_file(self) -> None:
        if path := QFileDialog.getSaveFileName(
            self, "Save the model", str(self.model_file or "model.gputex")
        )[0]:
            self.save_model(Path(path))

    def _ask_for_folder(self) -> None:
        if folder := QFileDialog.getExistingDirectory(self, "A folder for the strokes"):
            for image in self.images:
                image.move_to(Path(folder))
            self.save_strokes()
            self.message.setText(f"Strokes are saved in {folder}.")


def _for_display(image: Path | np.ndarray) -> np.ndarray:
    """Return an image with a last axis of three colours, or of its one grey, which for other bands is their mean."""
    pixels = (
        np.ma.getdata(read_image(image, channel="all")) if isinstance(image, Path) else np.atleast_3d(image)
    )
    if pixels.shape[-1] == 1 or (pixels.shape[-1] == 3 and pixels.dtype == np.uint8):
        return np.asarray(pixels)
    return np.asarray(pixels.mean(axis=-1, keepdims=True, dtype=np.float32))


def rescue(images: Sequence[PaintedImage]) -> None:
    """Save the strokes as the window closes. Those that cannot go to their folder go to a temporary one."""
    spare = None
    for image in images:
        try:
            image.save()
        except (ValueError, OSError) as error:
            spare = spare or Path(tempfile.mkdtemp(prefix="gputex-strokes-"))
            image.move_to(spare)
            image.save()
            print(f"The strokes on {image.name} are in {image.file}: {cause_of(error)}", file=sys.stderr)


def open_window(images: Sequence[PaintedImage], folder: Path, settings: Mapping[str, Any]) -> PaintWidget:
    """Open napari with the panel. ``settings`` are those of `ImageSegmenter`."""
    viewer = napari.Viewer(title="gputex")
    widget = PaintWidget(viewer)
    viewer.window.add_dock_widget(widget, name="gputex", area="right")
    widget.settings = settings
    widget.start(images, folder)
    QApplication.processEvents()  # which gives the canvas its size beside the panel
    viewer.reset_view()
    return widget
