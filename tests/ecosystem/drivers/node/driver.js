// Speaks the protocol of driver.py for KafkaJS: node driver.js ADDRESS.

const readline = require("node:readline");
const { Kafka, CompressionTypes, ConfigResourceTypes, Partitioners, logLevel } = require("kafkajs");

const RETENTION = "retention.ms";
const logCreator = () => (entry) => console.error(JSON.stringify(entry.log));
const connect = (clientId) => new Kafka({ clientId, brokers: [process.argv[2]], logLevel: logLevel.WARN, logCreator });
const producer = connect("producer").producer({ idempotent: true, createPartitioner: Partitioners.DefaultPartitioner });
const admin = connect("admin").admin();
const members = new Map();

const resource = (name) => ({ type: ConfigResourceTypes.TOPIC, name });
const offsetOf = (offsets, partition) => offsets.find((each) => each.partition === Number(partition)).offset;

const actions = {
  async produce(topic, ...words) {
    const messages = words
      .map((word) => word.split(","))
      .map(([partition, key, value, note]) => ({ partition: Number(partition), key, value, headers: { note } }));
    await producer.send({ topic, messages, compression: CompressionTypes.GZIP });
  },
  async join(member, groupId, topic) {
    const consumer = connect(member).consumer({ groupId, heartbeatInterval: 100, maxWaitTimeInMs: 100 });
    members.set(member, consumer);
    await consumer.connect();
    await consumer.subscribe({ topics: [topic], fromBeginning: true });
    await consumer.run({
      eachMessage: async ({ partition, message: { offset, key, value, headers } }) =>
        console.log(`record ${member} ${partition} ${offset} ${key} ${value} ${headers.note}`),
    });
  },
  async leave(member) {
    await members.get(member).disconnect();
  },
  async create_topic(topic, partitions, value) {
    const configEntries = [{ name: RETENTION, value }];
    // Its wait for leaders gives up if Kafka does not list the topic yet.
    await admin.createTopics({
      topics: [{ topic, numPartitions: Number(partitions), configEntries }],
      waitForLeaders: false,
    });
  },
  async describe_topic(topic) {
    const { topics } = await admin.fetchTopicMetadata({ topics: [topic] });
    const { resources } = await admin.describeConfigs({ resources: [{ ...resource(topic), configNames: [RETENTION] }] });
    return `${topics[0].partitions.length} ${resources[0].configEntries[0].configValue}`;
  },
  async add_partitions(topic, total) {
    await admin.createPartitions({ topicPartitions: [{ topic, count: Number(total) }] });
  },
  async set_retention(topic, value) {
    await admin.alterConfigs({ resources: [{ ...resource(topic), configEntries: [{ name: RETENTION, value }] }] });
  },
  async end_offset(topic, partition) {
    return offsetOf(await admin.fetchTopicOffsets(topic), partition);
  },
  async delete_topic(topic) {
    await admin.deleteTopics({ topics: [topic] });
  },
  async list_groups() {
    return (await admin.listGroups()).groups.map((group) => group.groupId).join(" ");
  },
  async describe_group(groupId) {
    const [group] = (await admin.describeGroups([groupId])).groups;
    return [group.state, ...group.members.map((member) => member.clientId)].join(" ");
  },
  async committed(groupId, topic, partition) {
    return offsetOf((await admin.fetchOffsets({ groupId, topics: [topic] }))[0].partitions, partition);
  },
  async delete_group(groupId) {
    await admin.deleteGroups([groupId]);
  },
};

async function main() {
  await Promise.all([producer.connect(), admin.connect()]);
  for await (const line of readline.createInterface({ input: process.stdin })) {
    const [action, ...words] = line.split(" ");
    try {
      console.log(`ok ${(await actions[action](...words)) ?? ""}`);
    } catch (error) {
      console.log(`error ${JSON.stringify(error.stack)}`);
    }
  }
  process.exit(0);
}

main();
