// Prints what ImageJ finds in each file: its width, its height, and the label and the last pixel of each plane.
public class OpenInImageJ {
    public static void main(String[] paths) {
        for (String path : paths) {
            ij.ImageStack stack = new ij.io.Opener().openImage(path).getStack();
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
