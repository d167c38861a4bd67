// Prints what ImageJ finds in each file: its width, its height, and the label and the last pixel of each plane.
// With -Dlook=true: the size and unit of a pixel, and the colour of the first one.
public class OpenInImageJ {
    public static void main(String[] paths) {
        for (String path : paths) {
            ij.ImagePlus image = new ij.io.Opener().openImage(path);
            if (Boolean.getBoolean("look")) {
                ij.measure.Calibration pixel = image.getCalibration();
                String colour = Integer.toHexString(image.getBufferedImage().getRGB(0, 0));
                System.out.println(pixel.pixelHeight + " " + pixel.pixelWidth + " " + pixel.getUnit() + " " + colour);
                continue;
            }
            ij.ImageStack stack = image.getStack();
            int width = stack.getWidth(), height = stack.getHeight();
            StringBuilder line = new StringBuilder(width + " " + height);
            for (int plane = 1; plane <= stack.getSize(); plane++) {
                float last = stack.getProcessor(plane).getPixelValue(width - 1, height - 1);
                line.append(" " + (stack.getSize() > 1 ? stack.getSliceLabel(plane) : "only") + " " + last);
            }
            System.out.println(line);
        }
    }
}
