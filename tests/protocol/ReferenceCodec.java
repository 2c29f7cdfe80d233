// Kafka's own codec as a filter: a line of JSON gives a message's fields or an API's key, and gets back bytes.

import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.ObjectMapper;
import java.io.*;
import java.nio.ByteBuffer;
import java.util.*;
import org.apache.kafka.common.message.RequestHeaderData;
import org.apache.kafka.common.message.ResponseHeaderData;
import org.apache.kafka.common.protocol.*;

public class ReferenceCodec {
    private static final ObjectMapper JSON = new ObjectMapper();
    private static final HexFormat HEX = HexFormat.of();

    public static void main(String[] arguments) throws IOException {
        var input = new BufferedReader(new InputStreamReader(System.in, "UTF-8"));
        for (String line; (line = input.readLine()) != null; ) {
            Map<String, Object> reply;
            try {
                reply = Map.of("result", answer(JSON.readTree(line)));
            } catch (Exception error) {
                reply = Map.of("error", String.valueOf(error.getCause() == null ? error : error.getCause()));
            }
            System.out.println(JSON.writeValueAsString(reply));
        }
    }

    private static Object answer(JsonNode call) throws Exception {
        short version = call.get("version").shortValue();
        if (call.has("api_key")) return headers(ApiKeys.forId(call.get("api_key").asInt()), version, call);

        Class<?> converter = Class.forName(call.get("class").asText() + "JsonConverter");
        Object message = converter.getMethod("read", JsonNode.class, short.class).invoke(null, call.get("fields"), version);
        return hex((Message) message, version);
    }

    private static List<String> headers(ApiKeys api, short version, JsonNode call) {
        int correlationId = call.get("correlation_id").asInt();
        var request = new RequestHeaderData().setRequestApiKey(api.id).setRequestApiVersion(version)
            .setCorrelationId(correlationId).setClientId(call.get("client_id").asText());
        var response = new ResponseHeaderData().setCorrelationId(correlationId);
        return List.of(hex(request, api.requestHeaderVersion(version)), hex(response, api.responseHeaderVersion(version)));
    }

    private static String hex(Message message, short version) {
        var cache = new ObjectSerializationCache();
        ByteBuffer bytes = ByteBuffer.allocate(message.size(cache, version));
        message.write(new ByteBufferAccessor(bytes), cache, version);
        return HEX.formatHex(bytes.array());
    }
}
