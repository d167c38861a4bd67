import base64
import html
import re
from html.parser import HTMLParser
from xml.etree import ElementTree

import imagecodecs
import numpy as np
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_array_equal
from scipy.spatial.distance import pdist, squareform

import gputex as api
from tests.textures import class_folders, gputex, save, texture

NAMES = {"fine": "<script>alert(1)<b>", "medium": r"_$\frac{1$ 木目", "coarse": 'خشب "x" & ' + "long" * 30}


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.text, self.pictures = set(), "", []
        self.feed(path.read_text("utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        assert "href" not in dict(attributes)
        if source := dict(attributes).get("src"):
            kind, data = re.fullmatch(r"data:image/(\w+).*;base64,(.*)", source).groups()
            self.pictures.append((kind, base64.b64decode(data)))

    def handle_data(self, data):
        self.text += data

    def plotted_text(self):
        return " ".join(
            " ".join(ElementTree.fromstring(data).itertext()) for kind, data in self.pictures if kind == "svg"
        )


@pytest.fixture
def photos(tmp_path, random):
    photos = class_folders(tmp_path / "photos", random)
    save(photos / "fine/odd one.png", texture(random, 2.5))
    for old, new in NAMES.items():
        (photos / old).rename(photos / new)
    return photos


def test_a_classification_report_keeps_names_as_text(photos, tmp_path):
    gputex("evaluate", photos, "--invariance", "--report", tmp_path / "r.html", "--backend", "cpu")
    page = Page(tmp_path / "r.html")
    assert "script" not in page.tags
    for part in [
        *NAMES.values(),
        "5-fold",
        "95 % interval",
        "turned by 90°",
        "odd one.png",
        "cpu",
        f"gputex {api.__version__}",
    ]:
        assert part in page.text
    assert NAMES["medium"] in page.plotted_text()
    assert "png" in dict(page.pictures)


def test_the_worst_mistake_is_read_again(photos):
    result = api.evaluate(photos, api.Recipe("ranklet", 32))
    rows, worst = result.tested.rows, result.worst_mistakes(1)[0]
    top, left = rows.place(worst).row, rows.place(worst).col
    assert result.truth[worst] != result.predicted[worst]
    expected = api.read_image(photos / rows.files[worst])[top : top + 32, left : left + 32]
    (found,) = result.tested.extraction.pictures([(rows.files[worst], rows.place(worst))], lambda own: own)
    assert_array_equal(found.planes, expected)


@pytest.mark.parametrize("features", ["amt", "glcm"])
def test_exploration_with_and_without_labels(photos, tmp_path, features):
    gputex("explore", photos, "-o", tmp_path / "e.html", "--features", features)
    assert NAMES["medium"] in Page(tmp_path / "e.html").plotted_text()
    gputex("explore", photos / NAMES["fine"], "-o", tmp_path / "e.html", "--features", features, "--rank", 2)
    page = Page(tmp_path / "e.html")
    assert "A Tucker decomposition of 5 samples" in page.text
    assert ("low score 1" in page.plotted_text()) == (features == "amt")


def test_exploration_puts_a_class_together_and_draws_no_spikes(tmp_path, random):
    found = api.explore(class_folders(tmp_path / "photos", random, count=12))
    distances = squareform(pdist(found.places)) + np.diag(np.full(36, np.inf))
    assert (found.data.y[distances.argmin(axis=1)] == found.data.y).all()
    api.write_report(found, tmp_path / "e.html")
    page = Page(tmp_path / "e.html")
    assert "placed by t-SNE" in page.text
    assert [kind for kind, _ in page.pictures].count("svg") == 1


def test_a_mistake_has_a_picture_that_can_be_enlarged(tmp_path, random):
    photos = class_folders(tmp_path / "photos", random, shape=(300, 300))
    save(photos / "fine/odd.png", texture(random, 2.5, (300, 300)))
    gputex("evaluate", photos, "--features", "glcm", "--report", tmp_path / "r.html")
    source = (tmp_path / "r.html").read_text("utf-8")
    assert ".mistakes img:focus" in source
    first = re.search(r'<img src="data:image/png;base64,([^"]*)"[^>]* tabindex="0"', source)[1]
    assert imagecodecs.png_decode(base64.b64decode(first)).shape[:2] == (300, 300)


def test_a_regression_report(tmp_path, random):
    rows = [f"{save(tmp_path / f'{k}.png', texture(random, 1 + k / 10)).name},{k}" for k in range(15)]
    (tmp_path / "l.csv").write_text("\n".join(["file,<i>Ra", *rows]))
    args = [tmp_path, "--labels", tmp_path / "l.csv", "--target", "<i>Ra", "--amt-scales", "1-5"]
    gputex("evaluate", *args, "--report", tmp_path / "r.html")
    page = Page(tmp_path / "r.html")
    for caption in [
        "<i>Ra: predicted against measured",
        "residuals",
        "by number of components",
        "Loadings by scale",
    ]:
        assert caption in page.text
    gputex("explore", *args, "-o", tmp_path / "e.html")
    assert "high <i>Ra" in Page(tmp_path / "e.html").plotted_text()


def test_plots_draw_their_data_on_the_callers_axis(random):
    image, axes = random.random((40, 40)), iter(Figure().subplots(3))
    spectra = api.amt(image, 2, [1, 3])
    ax = next(axes)
    assert api.plot_amt(spectra, [1, 3], measure="my", ax=ax) is ax
    assert_array_equal([line.get_ydata() for line in ax.lines], spectra[1])
    shown = api.plot_ranklets(image, [4], ax=next(axes)).images[0].get_array()
    assert_array_equal(shown[2:39, 2:39], api.ranklet_transform(image, 4)[0])
    overlay = api.plot_map(image, np.zeros((4, 4)), tile=16, stride=8, ax=next(axes)).images[1]
    assert list(overlay.get_extent()) == [4, 36, 36, 4]


def test_explore_shows_each_point_as_its_own_picture(tmp_path, random):
    images = {f"<{k}>.png": np.repeat(texture(random, 1 + k, (1, 64)), 64, axis=0) for k in range(4)}
    for name, image in images.items():
        save(tmp_path / "in" / name, image)
    gputex("explore", tmp_path / "in", "--features", "glcm", "--rank", 2, "-o", tmp_path / "e.html")
    found = re.findall(
        r'<img src="data:image/png;base64,([^"]*)" alt="([^"]*)">', (tmp_path / "e.html").read_text()
    )
    assert [html.unescape(name) for _, name in found] == list(images)
    for (data, _), image in zip(found, images.values(), strict=True):
        shown = imagecodecs.png_decode(base64.b64decode(data))[..., 0]
        assert np.corrcoef(shown.ravel(), image.ravel())[0, 1] > 0.99


def test_explore_uses_the_features_of_train_and_piles_up_no_pictures(tmp_path, random):
    photos, recipe = class_folders(tmp_path / "in", random, 2, (128, 128)), api.Recipe(tile=32)
    found = api.explore(photos, recipe)
    trained = api.train(photos, tmp_path / "m", recipe, degraded_copies=False).model
    assert found.data.features.description() == trained.features.description()
    api.write_report(found, tmp_path / "e.html")
    places = re.findall(r'left: ([\d.]+)%; top: ([\d.]+)%[^>]*"pictured"', (tmp_path / "e.html").read_text())
    assert len(places) >= 40
    assert pdist(np.array(places, float) * [1, 15 / 23], "chebyshev").min() > 4.2
