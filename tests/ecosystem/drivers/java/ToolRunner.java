// Runs Kafka's command-line tools one after another in one JVM. The action is a tool's class and the words are its
// arguments. The answer is its exit code, then all that it printed in base64.

import java.io.*;
import java.lang.reflect.InvocationTargetException;
import java.util.*;
import org.apache.kafka.common.utils.internals.Exit;

public class ToolRunner {
    private static class Exited extends Error {}

    private static final ByteArrayOutputStream PRINTED = new ByteArrayOutputStream();
    private static final PrintStream CAPTURE = new PrintStream(PRINTED, true);
    private static Integer exitCode;

    public static void main(String[] arguments) throws IOException {
        Exit.setExitProcedure((code, message) -> {
            if (exitCode == null) exitCode = code; // A tool may catch Exited, and exit again.
            throw new Exited();
        });
        Conversation.hold(ToolRunner::run);
    }

    private static String run(String tool, List<String> arguments) throws Exception {
        System.setOut(CAPTURE);
        System.setErr(CAPTURE);
        PRINTED.reset();
        exitCode = null;
        try {
            var main = Class.forName("org.apache.kafka.tools." + tool).getMethod("main", String[].class);
            main.invoke(null, (Object) arguments.toArray(String[]::new));
        } catch (InvocationTargetException thrown) {
            if (exitCode == null) {
                thrown.getCause().printStackTrace();
                exitCode = 1;
            }
        }
        return Objects.requireNonNullElse(exitCode, 0) + " " + Base64.getEncoder().encodeToString(PRINTED.toByteArray());
    }
}
