// Over the standard library's JSON reader and writer. Nothing here uses reflection, which code stripping would break.
using System;
using System.Collections;
using System.Collections.Generic;
using System.Globalization;
using System.IO;
using System.Linq;
using System.Runtime.Serialization.Json;
using System.Text;
using System.Xml;

namespace Paddock.Gate
{
    /// <summary>A JSON object. What is absent reads as null, 0, false or empty; a null is not written.</summary>
    sealed class Json : Dictionary<string, object>
    {
        const string TypeKey = "__type"; // the library takes this key for an attribute when it comes first

        /// <summary>To write a null.</summary>
        public static readonly object Null = new object();

        object Get(string name)
        {
            object value;
            return TryGetValue(name, out value) ? value : null;
        }

        public string Text(string name) => Get(name) as string;
        public int Number(string name) => Get(name) is double ? (int)Math.Min((double)Get(name), int.MaxValue) : 0;
        public bool Flag(string name) => true.Equals(Get(name));
        public Json Object(string name) => Get(name) as Json ?? new Json();
        public IEnumerable<T> Items<T>(string name) => (Get(name) as List<object> ?? new List<object>()).OfType<T>();
        public List<T> List<T>(string name, Func<Json, T> make) => Items<Json>(name).Select(make).ToList();
        public Dictionary<string, string> Texts() => Keys.ToDictionary(key => key, Text);

        /// <summary>Null unless the bytes are a JSON object.</summary>
        public static Json Parse(byte[] bytes)
        {
            var quotas = new XmlDictionaryReaderQuotas();
            XmlDictionaryReaderQuotas.Max.CopyTo(quotas);
            quotas.MaxDepth = 32;
            try
            {
                using (XmlReader reader = JsonReaderWriterFactory.CreateJsonReader(bytes, quotas))
                    return reader.Read() ? Read(reader) as Json : null;
            }
            catch (Exception cause) when (cause is XmlException || cause is FormatException)
            {
                return null;
            }
        }

        // From an element's start to its end.
        static object Read(XmlReader reader)
        {
            string type = reader.GetAttribute("type"), text = "";
            var fields = new Json();
            var items = new List<object>();
            if (reader.GetAttribute(TypeKey) != null)
                fields[TypeKey] = reader.GetAttribute(TypeKey);
            while (reader.Read() && reader.NodeType != XmlNodeType.EndElement)
            {
                if (reader.NodeType != XmlNodeType.Element)
                    text += reader.Value;
                else if (type == "array")
                    items.Add(Read(reader));
                else
                    fields[reader.GetAttribute("item") ?? reader.LocalName] = Read(reader);
            }
            switch (type)
            {
                case "object": return fields;
                case "array": return items;
                case "string": return text;
                case "boolean": return text == "true";
                case "number": return double.Parse(text, CultureInfo.InvariantCulture);
                default: return null;
            }
        }

        public byte[] ToBytes()
        {
            var bytes = new MemoryStream();
            using (XmlWriter writer = JsonReaderWriterFactory.CreateJsonWriter(bytes, Encoding.UTF8))
            {
                writer.WriteStartElement("root");
                Write(writer, this);
            }
            return bytes.ToArray();
        }

        // Fills the element that is open, and closes it.
        static void Write(XmlWriter writer, object value)
        {
            var fields = value as IDictionary;
            writer.WriteAttributeString("type", fields != null ? "object" : value == Null ? "null" :
                value is string ? "string" : value is bool ? "boolean" : "number");
            if (fields != null)
                WriteFields(writer, fields);
            else if (value != Null)
                writer.WriteString(value is bool ? XmlConvert.ToString((bool)value) :
                    Convert.ToString(value, CultureInfo.InvariantCulture));
            writer.WriteEndElement();
        }

        static void WriteFields(XmlWriter writer, IDictionary fields)
        {
            foreach (DictionaryEntry field in fields)
            {
                if (field.Value == null)
                    continue;
                writer.WriteStartElement("a", "item", "item"); // the form that takes any text as a key
                writer.WriteAttributeString("item", (string)field.Key);
                Write(writer, field.Value);
            }
        }
    }
}
